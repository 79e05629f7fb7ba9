{{- if (.Values.vmServiceScrape).enabled -}}
apiVersion: operator.victoriametrics.com/v1beta1
kind: VMServiceScrape
metadata:
  {{- include "talos-health.metadataIn" (list . .Values.serviceMonitor.namespace .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  {{- include "talos-health.scrape" (list . "relabelConfigs" "metricRelabelConfigs") | nindent 2 }}
{{- end }}
