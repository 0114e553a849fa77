apiVersion: claimform.dev/v1alpha1
kind: ModulePackage                      # printed by `claimform package push`
metadata: {name: data-1.4.0}
spec:
  url: oci://registry.example.com/platform/data
  digest: sha256:0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c4b5a69788796a5b4c3d2e1f0
  modules:
    network:
      variables: {name: {type: string, required: true}}
      outputs: {subnet_ids: {}}
    postgres:
      variables:
        name: {type: string, required: true}
        size_gb: {type: number, required: true}
        subnet_ids: {type: list(string), required: true}
        extensions: {type: list(string)}
      outputs: {host: {}, password: {sensitive: true}}
---
apiVersion: claimform.dev/v1alpha1
kind: Composition
metadata: {name: postgres}
spec:
  claim:
    apiVersion: platform.example.com/v1alpha1
    kind: Postgres
    plural: postgreses
    schema:
      sizeGB: integer | default=20 minimum=10 maximum=500 description="Disk size"
      extensions: "[]string"
    rules:
      - {rule: self.sizeGB >= oldSelf.sizeGB, message: a disk cannot shrink}
    columns:
      - {name: Host, type: string, jsonPath: .status.host}
  package: data-1.4.0
  deletionPolicy: Retain
  terraform:
    serviceAccountName: aws-runner
  stages:
    - name: network
      module: network
      vars:
        name: "pg-{{ id }}"
    - name: database
      module: postgres
      vars:
        name: "{{ original.name }}-{{ id }}"
        size_gb: "{{ claim.spec.sizeGB }}"
        extensions: "{{ claim.spec.extensions }}"
        subnet_ids: "{{ stages.network.outputs.subnet_ids }}"
  status:
    host: $.stages.database.outputs.host
  connectionSecret:
    data:
      url: "postgres://app:{{ stages.database.outputs.password | urlencode }}@{{ stages.database.outputs.host }}"
---
apiVersion: platform.example.com/v1alpha1
kind: Postgres
metadata: {name: orders, namespace: shop}
spec: {sizeGB: 50}
