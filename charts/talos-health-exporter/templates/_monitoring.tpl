{{/* The specs that the Prometheus Operator and VictoriaMetrics's share. */}}

{{/* The labels of every alert, as a YAML map. The routes of an AlertmanagerConfig match only alerts that name its namespace. */}}
{{- define "talos-health.alertLabels" -}}
{{- $values := .Values.prometheusRule -}}
{{- $labels := omit (dict "namespace" ($values.namespace | default .Release.Namespace)) .Values.clusterLabel -}}
{{- range $key, $value := $values.alertLabels }}{{ $_ := set $labels $key (toString $value) }}{{ end -}}
{{- toYaml $labels -}}
{{- end -}}

{{- define "talos-health.rules" -}}
{{- $values := .Values.prometheusRule -}}
{{- $common := include "talos-health.alertLabels" . | fromYaml -}}
{{- /* The rules hold Prometheus's own templates, so they are handled as data and never given to tpl. */ -}}
{{- $file := .Files.Get "generated/rules.yaml" | replace "__CLUSTER_LABEL__" .Values.clusterLabel | fromYaml -}}
{{- range $group := $file.groups -}}
  {{- $kept := list -}}
  {{- $added := dict -}}
  {{- range $rule := $group.rules -}}
    {{- $changes := get ($values.alerts | default dict) ($rule.alert | default "") | default dict -}}
    {{- if $rule.alert -}}
      {{- range list $common $changes.labels (pick $changes "severity") -}}
        {{- range $key, $value := . -}}
          {{- if eq $key $.Values.clusterLabel -}}
            {{- fail (printf "the label %q must come from the series and not from an alert: set serviceMonitor.clusterName" $key) -}}
          {{- end -}}
          {{- /* A label that tells the alert's instances apart keeps its own value. */ -}}
          {{- if not (regexMatch (printf `by \([^)]*\b%s\b` $key) $rule.expr) -}}
            {{- $_ := set $rule.labels $key (toString $value) -}}
            {{- $_ = set $added $key (append (get $added $key | default list) $rule.alert) -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
      {{- with $changes.for -}}
        {{- /* It replaces the whole wait, part of which may be in the expression. */ -}}
        {{- $_ := set $rule "for" . -}}
        {{- $_ = set $rule "expr" (regexReplaceAll ` <= time\(\) - \d+` $rule.expr "") -}}
      {{- end -}}
      {{- with $values.runbookBase -}}
        {{- $_ := set $rule.annotations "runbook_url" (printf "%s/%s.md" (trimSuffix "/" .) $rule.alert) -}}
      {{- end -}}
    {{- end -}}
    {{- if dig "enabled" true $changes }}{{ $kept = append $kept $rule }}{{ end -}}
  {{- end -}}
  {{- /* The shared rules find an alert in ALERTS by those labels, so they must not see one that was added. */ -}}
  {{- range $rule := $kept -}}
    {{- range $key, $alerts := $added -}}
      {{- if regexMatch (printf `on \([^)]*\b%s\b` $key) $rule.expr -}}
        {{- $without := printf `label_replace($0, %q, "", "alertname", %q)` $key (uniq $alerts | join "|") -}}
        {{- $_ := set $rule "expr" (regexReplaceAll `ALERTS(\{[^}]*\})?` $rule.expr $without) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $group "rules" $kept -}}
{{- end -}}
{{- toYaml $file -}}
{{- end -}}

{{/* Takes a list: the root, and that operator's names for the two lists of relabelings. */}}
{{- define "talos-health.scrape" -}}
{{- $root := first . -}}
{{- $monitor := $root.Values.serviceMonitor -}}
jobLabel: app.kubernetes.io/name
selector:
  matchLabels:
    {{- include "talos-health.selector" $root | nindent 4 }}
{{- if $monitor.namespace }}
namespaceSelector:
  matchNames: [{{ quote $root.Release.Namespace }}]
{{- end }}
endpoints:
  - port: metrics
    # `node` is the node that a series is about, and not the one that the exporter runs on.
    honorLabels: true
    scheme: {{ $monitor.scheme }}
    interval: {{ $monitor.interval }}
    scrapeTimeout: {{ $monitor.scrapeTimeout }}
    {{- $relabelings := $monitor.relabelings | default list }}
    {{- with $monitor.clusterName }}
    {{- $relabelings = prepend $relabelings (dict "action" "replace" "targetLabel" $root.Values.clusterLabel "replacement" .) }}
    {{- end }}
    {{- range $key, $value := dict "tlsConfig" $monitor.tlsConfig "basicAuth" $monitor.basicAuth (index . 1) $relabelings (index . 2) $monitor.metricRelabelings }}
    {{- with $value }}
    {{ $key }}:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- end }}
{{- end -}}
