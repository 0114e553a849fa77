{{- /* `helm upgrade --reuse-values` brings no defaults from values.yaml, so they are here too. */}}
{{- $tofuNamespace := (.Values.tofuController).namespace | default "flux-system" }}
{{- $tofuLabels := (.Values.tofuController).podLabels | default (dict "app.kubernetes.io/name" "tofu-controller") }}
{{- $seen := list }}
{{- /* A namespace for previews is set up like a runner namespace, but shares no credentials with it. */}}
{{- $runners := list }}
{{- range $runner := prepend (.Values.extraRunners | default list) .Values.runner }}
{{- $previews := $runner.previews | default dict }}
{{- if dig "enabled" (dig "createNamespace" true $runner) $previews }}
{{- $name := $previews.namespace | default (printf "%s-previews" (trunc 54 $runner.namespace)) }}
{{- $own := dict "namespace" $name "isForPreviews" true "serviceAccountAnnotations" $previews.serviceAccountAnnotations }}
{{- $inherited := pick $runner "createNamespace" "namespaceLabels" "imagePullSecrets" }}
{{- $runners = concat $runners (list (set (deepCopy $runner) "previewNamespace" $name) (merge $own $inherited)) }}
{{- else }}
{{- $runners = append $runners $runner }}
{{- end }}
{{- end }}
{{- range $runner := $runners }}
{{- $namespace := $runner.namespace }}
{{- if eq $namespace $.Release.Namespace }}
{{- fail (printf "the runner namespace %s is the release's own, where module code could take the controller's rights; install into another, such as claimform-system" $namespace) }}
{{- end }}
{{- if has $namespace $seen }}
{{- fail (printf "the runner namespace %s is given twice; remove it from extraRunners" $namespace) }}
{{- end }}
{{- $seen = append $seen $namespace }}
{{- if dig "createNamespace" true $runner }}
{{- $level := get (dig "namespaceLabels" $.Values.runner.namespaceLabels $runner | default dict) "pod-security.kubernetes.io/enforce" }}
{{- /* Beside tofu-controller, the operator's Compositions can have a namespace of their own. */}}
{{- $mustAdmitTasks := or (hasPrefix "terraform-operator" (include "claimform.engines" $)) (not $.Values.extraRunners) }}
{{- if and (eq $level "restricted") (contains "terraform-operator" (include "claimform.engines" $)) $mustAdmitTasks }}
{{- fail (printf "the runner namespace %s would enforce the restricted Pod Security level, which terraform-operator's pods do not meet; set pod-security.kubernetes.io/enforce to baseline in its namespaceLabels" $namespace) }}
{{- end }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
    {{- with dig "namespaceLabels" $.Values.runner.namespaceLabels $runner }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  annotations:
    {{- include "claimform.keep" $ | nindent 4 }}
    {{- with $runner.previewNamespace }}
    claimform.dev/preview-namespace: {{ . | quote }}
    {{- end }}
{{- end }}
---
# The controller deletes the lock of a state that a destroy has emptied, or that a preview has made.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: claimform:unused-locks
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [{{ if $runner.isForPreviews }}list{{ else }}get{{ end }}, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: claimform:unused-locks
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: claimform:unused-locks
{{ include "claimform.subjects" $ }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tf-runner
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
  annotations:
    {{- include "claimform.keep" $ | nindent 4 }}
    {{- with $runner.serviceAccountAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- with $runner.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: claimform:runner
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
  annotations:
    {{- include "claimform.keep" $ | nindent 4 }}
rules:
  # State, plans, inputs, outputs and logs.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  # For `varsFrom` and `backendConfigsFrom`.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  # The state's lock.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: claimform:runner
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
  annotations:
    {{- include "claimform.keep" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: claimform:runner
subjects:
  - kind: ServiceAccount
    name: tf-runner
    namespace: {{ $namespace | quote }}
{{- if contains "tofu-controller" (include "claimform.engines" $) }}
{{- if dig "createService" true $runner }}
---
# With usePodSubdomainResolution, which GKE Autopilot and IPv6 clusters need, tofu-controller finds
# each runner under this name.
apiVersion: v1
kind: Service
metadata:
  name: tf-runner
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
  annotations:
    {{- include "claimform.keep" $ | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tf-runner
  ports:
    - name: grpc
      port: 30000
{{- end }}
---
# A runner takes orders from any certificate of tofu-controller's one CA, whose key every runner
# namespace holds. So only the network keeps one namespace's modules from another's runners.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: claimform-runners
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "claimform.labels" $ | nindent 4 }}
  annotations:
    {{- include "claimform.keep" $ | nindent 4 }}
spec:
  # A Composition can change the value of a runner's label, but cannot remove the label.
  podSelector:
    matchExpressions:
      - {key: infra.contrib.fluxcd.io/terraform, operator: Exists}
  policyTypes: [Ingress]
  # No port is named, since tofu-controller chooses it.
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ $tofuNamespace | quote }}
          podSelector:
            matchLabels:
              {{- toYaml $tofuLabels | nindent 14 }}
{{- end }}
{{- end }}
