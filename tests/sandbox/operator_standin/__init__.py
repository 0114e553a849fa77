"""Test support: plays terraform-operator 0.17, quirks included, and a kubelet for its pods.

`reconciler`, `stages` and `pods` are the operator, which only creates pods and reads their phases.
`task` is the kubelet, which runs each of those pods as a local process.
"""
