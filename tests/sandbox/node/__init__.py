"""A Kubernetes node that runs pods with no container runtime. docs/sandbox.md describes it.

`isolation`, `local_images` and `setup` run in the sandbox's own process. The other modules are the
kubelet, which `python3 -m node` starts. Its containers are no security boundary.
"""
