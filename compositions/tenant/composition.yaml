apiVersion: claimform.dev/v1alpha1
kind: Composition
metadata:
  name: tenant
spec:
  claim:
    apiVersion: platform.example.com/v1alpha1
    kind: Tenant
    description: A namespace of a team's own, and credentials for it.
    types:
      Group: string | minLength=1 maxLength=253
    schema:
      groups: '[]Group | required=true minItems=1 maxItems=20 uniqueItems=true description="The groups whose members may edit in the namespace"'
      maxPods: integer | default=20 minimum=1 maximum=200 description="How many pods it may hold"
    rules:
      - rule: self.groups.all(name, !name.startsWith('system:'))
        message: a built-in group would let in more than a team
        fieldPath: .groups
    columns:
      - {name: Tenant namespace, type: string, jsonPath: .status.namespace}
  package: tenant-0.1.0
  deletionPolicy: Destroy
  locals:
    server: https://kubernetes.default.svc
  stages:
    - name: space
      module: namespace
      vars:
        server: "{{ locals.server }}"
        name: "{{ original.name[:46] | replace('.', '-') }}-{{ id }}"
        max_pods: "{{ claim.spec.maxPods }}"
      # Only this stage is given the platform's credentials.
      terraform:
        varsFrom:
          - {kind: Secret, name: tenant-provisioner, varsKeys: [token, "ca.crt:ca_certificate"]}
    - name: contents
      module: contents
      vars:
        server: "{{ stages.space.outputs.server }}"
        ca_certificate: "{{ stages.space.outputs.ca_certificate }}"
        token: "{{ stages.space.outputs.token }}"
        namespace: "{{ stages.space.outputs.name }}"
        groups: "{{ claim.spec.groups }}"
  status:
    namespace: $.stages.space.outputs.name
  connectionSecret:
    data:
      namespace: "{{ stages.space.outputs.name }}"
      kubeconfig: "{{ stages.space.outputs.kubeconfig }}"
