# Refuses to delete a protected claim. The controller retains one that gets past this.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claimform-protection
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # A claim may be of any group, so only Kubernetes' busiest groups can be left out.
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["*"]
    excludeResourceRules:
      - apiGroups: ["", apps, batch, coordination.k8s.io, discovery.k8s.io, events.k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["*"]
  validations:
    - expression: >-
        oldObject == null || has(oldObject.metadata.deletionTimestamp) ||
        [oldObject.metadata.?annotations.orValue({}), oldObject.metadata.?labels.orValue({})].all(marks,
        !('claimform.dev/protected' in marks) || marks['claimform.dev/protected'].lowerAscii() == 'false')
      reason: Forbidden
      message: it is protected; remove claimform.dev/protected from its metadata first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claimform-protection
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
spec:
  policyName: claimform-protection
  validationActions: [Deny]
