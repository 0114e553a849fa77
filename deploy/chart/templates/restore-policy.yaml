{{- if contains "tofu-controller" (include "claimform.engines" $) -}}
# tofu-controller would plan and apply a restored object at once: unjudged, and on whatever state
# has arrived by then. claimform makes such an object again, and looks at its first plan.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claimform-restores
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: claimform.dev/claim-id, operator: Exists}
    resourceRules:
      - apiGroups: [infra.contrib.fluxcd.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [terraforms]
  matchConditions:
    - name: is-a-copy
      expression: >-
        has(object.metadata.annotations) && 'claimform.dev/written' in object.metadata.annotations
        && !(has(request.options.fieldManager) && request.options.fieldManager == 'claimform')
  validations:
    - expression: "!has(object.spec.approvePlan) || object.spec.approvePlan != 'auto'"
      reason: Forbidden
      message: >-
        this copy would apply a plan that nobody has judged; leave it out of the restore, since
        claimform makes it again, or remove its spec.approvePlan
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claimform-restores
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
spec:
  policyName: claimform-restores
  validationActions: [Deny]
{{- end }}
