# The controller counts approvers by name, and the history shows those names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claimform-approvals
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [claimform.dev]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [planapprovals]
  validations:
    - expression: >-
        !has(object.spec.approver) || dyn(object.spec.approver) == null ||
        object.spec.approver == request.userInfo.username
      reason: Forbidden
      messageExpression: >-
        'spec.approver must be the name of whoever creates the approval, which is ' + request.userInfo.username
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claimform-approvals
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
spec:
  policyName: claimform-approvals
  validationActions: [Deny]
---
# A preview plans with a runner's credentials, so it takes the right to edit the same claims, or the
# verb `preview` on them. The controller checks that the claims are of the resource that is named.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claimform-previews
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [claimform.dev]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [previews]
  variables:
    # A policy can afford only a few checks. So a right to one name serves a preview of one claim.
    - name: claims
      expression: >-
        authorizer.group(object.spec.group).resource(object.spec.resource).namespace(request.namespace)
        .name(size(object.spec.claims) == 1 ? string(dyn(object.spec.claims[0]).metadata.name) : '')
  validations:
    - expression: variables.claims.check('patch').allowed() || variables.claims.check('preview').allowed()
      reason: Forbidden
      messageExpression: >-
        'you may preview only claims that you may edit, and you cannot patch these ' + object.spec.resource
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claimform-previews
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
spec:
  policyName: claimform-previews
  validationActions: [Deny]
