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

{{- if and (or .Values.prometheusRule.enabled (.Values.vmRule).enabled) (not (has "node" (include "talos-health.collectors" . | fromYamlArray))) -}}
{{- fail "the rules count and mute nodes by the node collector: leave collectors.node on, or prometheusRule.enabled off" -}}
{{- end -}}

{{- if and (contains "/etc/notify/" (toJson (.Values.config).notify)) (not (.Values.notify).existingSecret) (not .Values.extraVolumeMounts) -}}
{{- fail "config.notify names a file in /etc/notify, and nothing is mounted there: set notify.existingSecret" -}}
{{- end -}}

{{- $monitor := .Values.serviceMonitor -}}
{{- if and (or $monitor.enabled (.Values.vmServiceScrape).enabled) (eq $monitor.scheme "https") (not .Values.web.existingSecret) -}}
{{- fail "serviceMonitor.scheme is https, but the exporter serves TLS only with web.existingSecret" -}}
{{- end -}}

{{- $ingress := .Values.ingress | default dict -}}
{{- $route := .Values.httpRoute | default dict -}}
{{- if and (or $ingress.enabled $route.enabled) (ne (include "talos-health.findings" .) "all") -}}
{{- fail "an Ingress or HTTPRoute needs web.findings=all, which shows the cluster's logs and events to all who reach it or the pod: put authentication in front" -}}
{{- end -}}
{{- if and $ingress.enabled (not $ingress.hosts) -}}
{{- fail "ingress.hosts must name a host, or the page would answer for all of them" -}}
{{- end -}}
{{- if and $route.enabled (not (and $route.parentRefs $route.hostnames)) -}}
{{- fail "httpRoute needs parentRefs and hostnames" -}}
{{- end -}}
{{- if and (.Values.networkPolicy).enabled (include "talos-health.hostNetwork" .) -}}
{{- fail "a NetworkPolicy has no effect on the host's network: set hostNetwork=false, or use Talos's ingress firewall" -}}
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
