# A Deployment would read the Secret in the same way. Helm does not wait for a CronJob's pods, so
# this chart also installs on a cluster with no nodes.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-analyze
spec:
  schedule: {{ .Values.maintenance.schedule | quote }}
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: analyze
              image: {{ .Values.maintenance.image | quote }}
              command: [psql, $(DATABASE_URL), --command, ANALYZE]
              env:
                - name: DATABASE_URL
                  valueFrom:
                    secretKeyRef:
                      name: {{ .Release.Name }}-postgresdatabase
                      key: url
