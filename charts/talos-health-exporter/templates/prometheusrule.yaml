{{- if .Values.prometheusRule.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "talos-health.metadataIn" (list . .Values.prometheusRule.namespace (include "talos-health.releaseLabel" . | fromYaml) .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- include "talos-health.rules" . | nindent 2 }}
{{- end }}
