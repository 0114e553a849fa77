{{- $claimGroups := .Values.claimGroups | default list }}
{{- range $group := concat $claimGroups (.Values.boundGroups | default list) | uniq }}
{{- $isOurs := has $group $claimGroups }}
{{- if and $isOurs (regexMatch `(^|\.)(k8s\.io|kubernetes\.io|fluxcd\.io|galleybytes\.com|claimform\.dev)$` $group) }}
{{- fail (printf "claimGroups has %s, whose kinds are not claims; name a group of your own, such as platform.example.com" $group) }}
{{- end }}
{{- if regexMatch `^(.*\.)?(authorization|certificates|admissionregistration|apiextensions|apiregistration)\.k8s\.io$|^claimform\.dev$|^(infra\.contrib|source\.toolkit)\.fluxcd\.io$|^tf\.galleybytes\.com$` $group }}
{{- fail (printf "boundGroups has %s, whose kinds cannot be claims; name the group of the CRD that a Composition is bound to" $group) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:controller:{{ $group }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
rules:
  {{- if $isOurs }}
  # It never creates or deletes a claim, but can give the role `edit` only what it holds itself.
  - apiGroups: [{{ $group | quote }}]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  {{- else }}
  - apiGroups: [{{ $group | quote }}]
    resources: ["*"]
    verbs: [get, list, watch, patch]
  - apiGroups: [{{ $group | quote }}]
    resources: ["*/status"]
    verbs: [update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: claimform:controller:{{ $group }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: claimform:controller:{{ $group }}
{{ include "claimform.subjects" $ }}
{{- end }}
