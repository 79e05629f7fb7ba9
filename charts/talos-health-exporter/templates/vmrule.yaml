{{- if (.Values.vmRule).enabled -}}
apiVersion: operator.victoriametrics.com/v1beta1
kind: VMRule
metadata:
  {{- include "talos-health.metadataIn" (list . .Values.prometheusRule.namespace .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- include "talos-health.rules" . | nindent 2 }}
{{- end }}
