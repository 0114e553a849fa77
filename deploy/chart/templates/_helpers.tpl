{{/* Names do not depend on the release's: a cluster has one claimform, and Helm refuses a second. */}}

{{- define "claimform.labels" -}}
app.kubernetes.io/name: claimform
{{- end }}

{{/* For what must outlive claimform, whether Helm, Flux or Argo CD takes it away. */}}
{{- define "claimform.keep" -}}
helm.sh/resource-policy: keep
kustomize.toolkit.fluxcd.io/prune: disabled
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{- define "claimform.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: claimform
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "claimform.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The engines, with commas between them. `helm upgrade --reuse-values` brings no default. */}}
{{- define "claimform.engines" -}}
{{ .Values.engines | default (list "tofu-controller") | join "," }}
{{- end }}
