# No artifact is published at this URL. This file serves `claimform check` and `claimform test`.
apiVersion: claimform.dev/v1alpha1
kind: ModulePackage
metadata:
  name: flux-sync-0.1.0
spec:
  url: oci://registry.example.com/flux-sync
  digest: sha256:7abfd6396dc65b56d9203fbd8221305b4420f0cba4166c085655c5c13c5146f7
  modules:
    core:
      variables:
        ca_certificate:
          type: string
          description: The authority that signs its certificate, in PEM.
        server:
          type: string
          description: URL of the API server. With none, the provider reads KUBE_CONFIG_PATH.
        token:
          type: string
          sensitive: true
          description: A token for it. An observer's needs only to read the role.
      outputs:
        cluster_role:
          description: The role that each sync is bound to in its own namespace.
        interval:
          description: How often Flux fetches and applies each repository.
    sync:
      variables:
        branch:
          type: string
          required: true
          description: The branch to follow.
        ca_certificate:
          type: string
          required: true
          description: The authority that signs its certificate, in PEM.
        cluster_role:
          type: string
          required: true
          description: What the repository may write.
        interval:
          type: string
          required: true
          description: How often Flux fetches and applies it.
        name:
          type: string
          required: true
          description: Name of each of the sync's objects.
        namespace:
          type: string
          required: true
          description: Where they are, and the only namespace that the repository may write to.
        path:
          type: string
          required: true
          description: The directory to apply.
        secret_name:
          type: string
          description: A Secret in the namespace with read-only credentials for the repository.
        server:
          type: string
          required: true
          description: URL of the API server.
        suspend:
          type: bool
          default: "false"
          description: Whether Flux stops fetching and applying.
        token:
          type: string
          required: true
          sensitive: true
          description: A token that may write Flux's objects, and bind the cluster role.
        url:
          type: string
          required: true
          description: The Git repository.
      outputs:
        kustomization:
          description: Name of the Kustomization, whose status says how the sync is going.
  moduleProviders:
    core:
      kubernetes:
        source: hashicorp/kubernetes
        configured: true
    sync:
      kubernetes:
        source: hashicorp/kubernetes
        configured: true
