{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "talos-health.metadataIn" (list . .Values.serviceMonitor.namespace (include "talos-health.releaseLabel" . | fromYaml) .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  {{- include "talos-health.scrape" (list . "relabelings" "metricRelabelings") | nindent 2 }}
{{- end }}
