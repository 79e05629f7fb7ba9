{{/* Refuses values that are each valid, and make no sense together. */}}
{{- define "talos-health.validate" -}}
{{- $talos := .Values.talos -}}
{{- if and $talos.serviceAccount.create $talos.existingSecret -}}
{{- fail "set talos.serviceAccount.create or talos.existingSecret, not both" -}}
{{- end -}}
{{- if and (or $talos.context $talos.endpoints $talos.nodes) (not (include "talos-health.talosSecret" .)) -}}
{{- fail "talos.context, talos.endpoints and talos.nodes need a credential: set talos.serviceAccount.create or talos.existingSecret" -}}
{{- end -}}

{{- $kubernetes := .Values.kubernetes -}}
{{- if and $kubernetes.kubePrism $kubernetes.server -}}
{{- fail "set kubernetes.kubePrism or kubernetes.server, not both" -}}
{{- end -}}
{{- if and $kubernetes.kubePrism (not (include "talos-health.hostNetwork" .)) -}}
{{- fail "kubernetes.kubePrism needs the host's network: install in kube-system, or set hostNetwork=true" -}}
{{- end -}}

{{- if not (include "talos-health.collectors" . | fromYamlArray) -}}
{{- fail "every collector is turned off, so there is nothing to run" -}}
{{- end -}}

{{- if and .Values.prometheusRule.enabled (not (has "node" (include "talos-health.collectors" . | fromYamlArray))) -}}
{{- fail "the rules count and mute nodes by the node collector: leave collectors.node on, or prometheusRule.enabled off" -}}
{{- end -}}

{{- if and (contains "/etc/notify/" (toJson (.Values.config).notify)) (not (.Values.notify).existingSecret) (not .Values.extraVolumeMounts) -}}
{{- fail "config.notify names a file in /etc/notify, and nothing is mounted there: set notify.existingSecret" -}}
{{- end -}}

{{- $monitor := .Values.serviceMonitor -}}
{{- if and $monitor.enabled (eq $monitor.scheme "https") (not .Values.web.existingSecret) -}}
{{- fail "serviceMonitor.scheme is https, but the exporter serves TLS only with web.existingSecret" -}}
{{- end -}}
{{- end -}}

{{/* The collectors that are on, as a YAML list. */}}
{{- define "talos-health.collectors" -}}
{{- range (.Files.Get "generated/permissions.yaml" | fromYaml).collectors -}}
{{- if dig . true ($.Values.collectors | default dict) }}
- {{ . }}
{{- end -}}
{{- end -}}
{{- end -}}
