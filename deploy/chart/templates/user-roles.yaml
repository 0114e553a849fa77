apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:approval-viewer
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [claimform.dev]
    resources: [planapprovals, claimhistories]
    verbs: [get, list, watch]
---
# A log shows what provisioners print, so it is for those who may edit, and not for viewers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:log-viewer
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [claimform.dev]
    resources: [runlogs]
    verbs: [get, list, watch]
---
# A report has a plan's values, so it is not for viewers either. The policy claimform-previews lets
# whoever has this role preview only the claims that they may edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:previewer
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [claimform.dev]
    resources: [planreports]
    verbs: [get, list, watch]
  - apiGroups: [claimform.dev]
    resources: [previews]
    verbs: [get, list, watch, create, delete]
---
# Whoever has this role can run any code with the credentials of previews, on a copy of any state.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:platform-previewer
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
rules:
  - apiGroups: [claimform.dev]
    resources: [planreports]
    verbs: [get, list, watch]
  - apiGroups: [claimform.dev]
    resources: [clusterpreviews]
    verbs: [get, list, watch, create, delete]
---
# Part of no other role, so that whoever may edit a claim cannot approve what the edit destroys.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:approver
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
rules:
  - apiGroups: [claimform.dev]
    resources: [planapprovals]
    verbs: [get, list, watch, create]
  - apiGroups: [claimform.dev]
    resources: [planreports]
    verbs: [get, list, watch]
---
# For `claimform status` and `claimform approve` on another team's kind. It shows every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:record-viewer
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
rules:
  - apiGroups: [claimform.dev]
    resources: [claimrecords, compositions]
    verbs: [get, list, watch]
