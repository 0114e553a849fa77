apiVersion: v1
kind: ServiceAccount
metadata:
  name: claimform
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:controller
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
rules:
  # It patches these two only for its finalizer.
  - apiGroups: [claimform.dev]
    resources: [compositions]
    verbs: [get, list, watch, patch]
  - apiGroups: [claimform.dev]
    resources: [modulepackages]
    verbs: [list, watch, patch]
  - apiGroups: [claimform.dev]
    resources: [compositionrevisions]
    verbs: [list, watch, create, delete]
  - apiGroups: [claimform.dev]
    resources: [claimrecords]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [claimform.dev]
    resources: [planapprovals]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [claimform.dev]
    resources: [claimimports]
    verbs: [get, list, watch]
  - apiGroups: [claimform.dev]
    resources: [compositions/status, claimrecords/status, claimimports/status, planapprovals/status]
    verbs: [update]
  # Each claim kind's CRD, and its view and edit roles. It deletes neither.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [list, watch, create, update]
  {{- if contains "tofu-controller" (include "claimform.engines" $) }}
  - apiGroups: [infra.contrib.fluxcd.io]
    resources: [terraforms]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [ocirepositories]
    verbs: [get, list, watch, create, update, patch, delete]
  {{- end }}
  {{- if contains "terraform-operator" (include "claimform.engines" $) }}
  - apiGroups: [tf.galleybytes.com]
    resources: [terraforms]
    verbs: [get, list, watch, create, update, patch, delete]
  {{- end }}
  # A connection Secret may be wanted in any namespace.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, namespaces]
    verbs: [get, list, watch]
  # It looks for what a runner needs, and sees why a runner cannot start.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  {{- if contains "tofu-controller" (include "claimform.engines" $) }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  {{- end }}
  - apiGroups: [claimform.dev]
    resources: [runlogs]
    verbs: [create, patch]
  - apiGroups: [claimform.dev]
    resources: [planreports]
    verbs: [list, create, patch, delete]
  - apiGroups: [claimform.dev]
    resources: [claimhistories]
    verbs: [get, list, create, update, delete]
  - apiGroups: [claimform.dev]
    resources: [previews, clusterpreviews]
    verbs: [get, list, watch, delete]
  - apiGroups: [claimform.dev]
    resources: [previews/status, clusterpreviews/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: claimform:controller
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: claimform:controller
{{ include "claimform.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: claimform:leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [claimform]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: claimform:leader-election
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: claimform:leader-election
{{ include "claimform.subjects" . }}
