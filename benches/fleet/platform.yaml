apiVersion: claimform.dev/v1alpha1
kind: ModulePackage
metadata: {name: data}
spec:
  url: oci://registry.example.com/platform/data
  digest: sha256:0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c4b5a69788796a5b4c3d2e1f0
  modules:
    postgres:
      variables:
        name: {type: string, required: true}
        size_gb: {type: number, required: true}
        extensions: {type: list(string)}
        engine: {type: string}
      outputs: {host: {}, password: {sensitive: true}}
---
apiVersion: claimform.dev/v1alpha1
kind: Composition
metadata: {name: database}
spec:
  claim:
    apiVersion: platform.example.com/v1
    kind: Database
    schema:
      sizeGB: integer | default=20 minimum=10
      extensions: "[]string"
  package: data
  deletionPolicy: Retain
  # No plan ever ends here, so any less would stop the rollout at its first batch.
  rollout: {maxInFlight: 100%}
  stages:
    - name: database
      module: postgres
      vars:
        name: "{{ claim.metadata.name }}-{{ id }}"
        size_gb: "{{ claim.spec.sizeGB }}"
        extensions: "{{ claim.spec.extensions }}"
        engine: "16"
  status:
    host: $.stages.database.outputs.host
  connectionSecret:
    data:
      url: "postgres://app:{{ stages.database.outputs.password | urlencode }}@{{ stages.database.outputs.host }}"
