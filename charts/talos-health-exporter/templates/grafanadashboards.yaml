{{- $values := .Values.grafanaDashboard | default dict -}}
{{- if $values.enabled -}}
{{- range $path, $_ := .Files.Glob "generated/*.json" }}
---
apiVersion: grafana.integreatly.org/v1beta1
kind: GrafanaDashboard
metadata:
  name: {{ include "talos-health.fullname" $ }}-{{ base $path | trimPrefix "talos-health-" | trimSuffix ".json" }}
  namespace: {{ $values.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "talos-health.labels" (list $ $values.labels) | nindent 4 }}
spec:
  instanceSelector:
    {{- toYaml ($values.instanceSelector | default dict) | nindent 4 }}
  allowCrossNamespaceImport: {{ dig "allowCrossNamespaceImport" true $values }}
  {{- with $values.folder }}
  folder: {{ quote . }}
  {{- end }}
  json: |
    {{- $.Files.Get $path | replace "__CLUSTER_LABEL__" $.Values.clusterLabel | trim | nindent 4 }}
{{- end }}
{{- end }}
