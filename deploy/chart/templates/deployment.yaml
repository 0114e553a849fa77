apiVersion: apps/v1
kind: Deployment
metadata:
  name: claimform
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "claimform.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "claimform.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- /* The controller reads both only as it starts. */}}
        checksum/config: {{ list .Values.clusterName .Values.terraformDefaults | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: claimform
      {{- /* Longer than the controller gives the steps under way. */}}
      terminationGracePeriodSeconds: 45
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: controller
          image: {{ include "claimform.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --cluster-name=$(CLUSTER_NAME)
            - --runner-namespace={{ .Values.runner.namespace }}
            - --terraform-defaults=/etc/claimform/terraform-defaults.yaml
            {{- if contains "terraform-operator" (include "claimform.engines" $) }}
            - --engines={{ include "claimform.engines" . }}
            - --task-image={{ required "set taskImage to an image that holds OpenTofu and claimform, as docs/engines.md shows" .Values.taskImage }}
            {{- end }}
            - --listen={{ .Values.listen.host }}:{{ .Values.listen.port }}
            - --lease-seconds={{ .Values.leaseSeconds }}
            - --log-format={{ .Values.log.format }}
            {{- if .Values.unlistedStates }}
            - --unlisted-states
            {{- end }}
            - --max-drift-checks={{ .Values.maxDriftChecks | default 16 }}
            - --max-preview-plans={{ .Values.maxPreviewPlans | default 2 }}
            {{- with (.Values.notifications).fluxEventsUrl }}
            - {{ printf "--flux-events-url=%s" . | quote }}
            {{- end }}
            {{- if dig "enabled" true (.Values.wrapper | default dict) }}
            - --pod-name=$(POD_NAME)
            {{- end }}
          env:
            - name: CLUSTER_NAME
              valueFrom:
                configMapKeyRef:
                  name: claimform-cluster
                  key: name
            - name: RUST_LOG
              value: {{ .Values.log.level | quote }}
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            {{- with (.Values.notifications).webhookSecret }}
            - name: CLAIMFORM_WEBHOOK_URL
              valueFrom:
                secretKeyRef:
                  name: {{ . | quote }}
                  key: url
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.listen.port }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: terraform-defaults
              mountPath: /etc/claimform
              readOnly: true
      volumes:
        - name: terraform-defaults
          configMap:
            name: claimform-terraform-defaults
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: claimform
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "claimform.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "claimform.labels" . | nindent 6 }}
{{- end }}
