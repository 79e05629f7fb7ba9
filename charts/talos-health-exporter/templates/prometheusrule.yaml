{{- $values := .Values.prometheusRule -}}
{{- if $values.enabled -}}
{{- /* The rules hold Prometheus's own templates, so they are handled as data and never given to tpl. */ -}}
{{- $file := .Files.Get "generated/rules.yaml" | replace "__CLUSTER_LABEL__" .Values.clusterLabel | fromYaml -}}
{{- range $group := $file.groups -}}
  {{- $kept := list -}}
  {{- range $rule := $group.rules -}}
    {{- $changes := get ($values.alerts | default dict) ($rule.alert | default "") | default dict -}}
    {{- if $rule.alert -}}
      {{- range list $values.alertLabels $changes.labels (pick $changes "severity") -}}
        {{- range $key, $value := . -}}
          {{- if eq $key $.Values.clusterLabel -}}
            {{- fail (printf "the label %q must come from the series and not from an alert: set serviceMonitor.clusterName" $key) -}}
          {{- end -}}
          {{- $_ := set $rule.labels $key (toString $value) -}}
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
  {{- $_ := set $group "rules" $kept -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "talos-health.metadata" (list . (include "talos-health.releaseLabel" . | fromYaml) $values.labels) | nindent 2 }}
spec:
  {{- toYaml $file | nindent 2 }}
{{- end }}
