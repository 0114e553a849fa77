# No artifact is published at this URL. This file serves `claimform check` and `claimform test`.
apiVersion: claimform.dev/v1alpha1
kind: ModulePackage
metadata:
  name: hello-0.1.0
spec:
  url: oci://registry.example.com/hello
  digest: sha256:145636494294900626ef319adc99e417139bf1017936ffcb486e5aeb96d934b6
  modules:
    ".":
      variables:
        values:
          type: object({ subject = string, greeting = optional(string, "Hello") })
          required: true
          description: Whom to greet, and how.
      outputs:
        message:
          description: The greeting.
  moduleProviders:
    ".": {}
