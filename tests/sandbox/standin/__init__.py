"""Test support: plays tofu-controller 0.16 and source-controller, quirks included.

It runs real OpenTofu on real state. Condition types and reasons, and the framing around
OpenTofu's errors, are the real controllers'. Other messages are its own, so that nothing comes
to depend on their wording.
"""
