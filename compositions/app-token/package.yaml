# No artifact is published at this URL. This file serves `claimform check` and `claimform test`.
apiVersion: claimform.dev/v1alpha1
kind: ModulePackage
metadata:
  name: app-token-0.1.0
spec:
  url: oci://registry.example.com/app-token
  digest: sha256:df1d4981b53c743f7c19eb7f1f7105598caed661503d3e0d30ada6fdfde6c796
  modules:
    token:
      variables:
        length:
          type: number
          required: true
          description: How many letters and digits the token has.
        rotation:
          type: number
          required: true
          description: Each change of this number replaces the token.
      outputs:
        rotation:
          description: The rotation that the token belongs to.
        token:
          sensitive: true
          description: The token.
  moduleProviders:
    token:
      random:
        source: hashicorp/random
  providers:
    registry.opentofu.org/hashicorp/random:
    - "3.9.0"
