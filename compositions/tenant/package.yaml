# No artifact is published at this URL. This file serves `claimform check` and `claimform test`.
apiVersion: claimform.dev/v1alpha1
kind: ModulePackage
metadata:
  name: tenant-0.1.0
spec:
  url: oci://registry.example.com/tenant
  digest: sha256:9d6cff0158ef8cacee7bd7b6f800913498c5c186ce09acb5a9192da8ba006b35
  modules:
    contents:
      variables:
        ca_certificate:
          type: string
          required: true
          description: The authority that signs its certificate, in PEM.
        groups:
          type: set(string)
          required: true
          description: The groups whose members may edit in it.
        namespace:
          type: string
          required: true
          description: The namespace to fill.
        server:
          type: string
          required: true
          description: URL of the API server.
        token:
          type: string
          required: true
          sensitive: true
          description: A token that is admin in the namespace.
    namespace:
      variables:
        ca_certificate:
          type: string
          required: true
          description: The authority that signs its certificate, in PEM.
        max_pods:
          type: number
          required: true
          description: How many pods the namespace may hold.
        name:
          type: string
          required: true
          description: Name of the namespace.
        server:
          type: string
          required: true
          description: URL of the API server.
        token:
          type: string
          required: true
          sensitive: true
          description: A token that may make namespaces, and grant admin in them.
      outputs:
        ca_certificate:
          description: The authority that signs its certificate, in PEM.
        kubeconfig:
          sensitive: true
          description: All of the above, for kubectl.
        name:
          description: Name of the namespace.
        server:
          description: URL of the API server.
        token:
          sensitive: true
          description: A token that is admin in the namespace, and nothing outside it.
  moduleProviders:
    contents:
      kubernetes:
        source: hashicorp/kubernetes
        configured: true
    namespace:
      kubernetes:
        source: hashicorp/kubernetes
        configured: true
