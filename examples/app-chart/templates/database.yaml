# `helm install --wait` returns once the database exists and its Secret is written.
apiVersion: platform.example.com/v1alpha1
kind: PostgresDatabase
metadata:
  name: {{ .Release.Name | quote }}
spec:
  connectionLimit: {{ .Values.database.connectionLimit }}
