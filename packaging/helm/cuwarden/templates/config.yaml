apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cuwarden.metadata" . | nindent 2 }}
data:
  agent.yaml: |
    {{- include "cuwarden.config" . | nindent 4 }}
  {{- range $name, $key := .Values.trust }}
  {{ $name }}.pem: {{ quote $key }}
  {{- end }}
  {{- if .Values.baselines.references }}
  pull-baselines: |
    {{- .Files.Get "files/pull-baselines" | nindent 4 }}
  {{- end }}
