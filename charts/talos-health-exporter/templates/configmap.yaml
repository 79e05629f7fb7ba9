{{- if .Values.config -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "talos-health.metadata" (list .) | nindent 2 }}
data:
  config.yaml: |
    {{- include "talos-health.config" . | nindent 4 }}
{{- end }}
