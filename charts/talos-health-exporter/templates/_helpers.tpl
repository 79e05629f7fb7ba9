{{- define "talos-health.fullname" -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* The name is fixed, because alerts and runbooks select pods by it. */}}
{{- define "talos-health.selector" -}}
app.kubernetes.io/name: talos-health-exporter
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes a list: the root, then any maps of further labels. The selector's labels always win. */}}
{{- define "talos-health.labels" -}}
{{- $root := first . -}}
{{- $labels := dict
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "talos-health-exporter-%s" $root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_.") -}}
{{- range concat (list $root.Values.commonLabels) (rest .) (list (include "talos-health.selector" $root | fromYaml)) -}}
{{- range $key, $value := . }}{{ $_ := set $labels $key (toString $value) }}{{ end -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end -}}

{{/* Takes the same list as talos-health.labels. */}}
{{- define "talos-health.metadata" -}}
name: {{ include "talos-health.fullname" (first .) | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "talos-health.labels" . | nindent 2 }}
{{- end -}}

{{/* Takes a list: the root, a namespace or "" for the release's, then any maps of further labels. */}}
{{- define "talos-health.metadataIn" -}}
name: {{ include "talos-health.fullname" (first .) | quote }}
namespace: {{ index . 1 | default (first .).Release.Namespace | quote }}
labels:
  {{- include "talos-health.labels" (prepend (slice . 2) (first .)) | nindent 2 }}
{{- end -}}

{{/* A YAML list. A parent chart's may be bare names. */}}
{{- define "talos-health.imagePullSecrets" -}}
{{- $names := list -}}
{{- range concat ((.Values.global).imagePullSecrets | default list) (.Values.imagePullSecrets | default list) -}}
{{- if kindIs "map" . }}{{ $names = append $names .name }}{{ else }}{{ $names = append $names . }}{{ end -}}
{{- end -}}
{{- range uniq $names }}
- name: {{ quote . }}
{{- end -}}
{{- end -}}

{{- define "talos-health.releaseLabel" -}}
{{- with .Values.prometheusRelease }}release: {{ quote . }}{{ end -}}
{{- end -}}

{{- define "talos-health.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "talos-health.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.create is false, so serviceAccount.name must name one" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "talos-health.image" -}}
{{- $image := .Values.image -}}
{{- $registry := (.Values.global).imageRegistry | default $image.registry -}}
{{- list $registry $image.repository | compact | join "/" }}:{{ $image.tag | default .Chart.AppVersion }}
{{- with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* Not empty if the pod is on the host's network. */}}
{{- define "talos-health.hostNetwork" -}}
{{- $choice := toString .Values.hostNetwork -}}
{{- if or (eq $choice "true") (and (eq $choice "auto") (eq .Release.Namespace "kube-system")) }}true{{ end -}}
{{- end -}}

{{- define "talos-health.priorityClass" -}}
{{- if ne (toString .Values.priorityClassName) "auto" }}{{ .Values.priorityClassName }}
{{- else if eq .Release.Namespace "kube-system" }}system-cluster-critical
{{- end -}}
{{- end -}}

{{/* Empty without Talos access. Talos names the Secret after its ServiceAccount. */}}
{{- define "talos-health.talosSecret" -}}
{{- if .Values.talos.serviceAccount.create }}{{ include "talos-health.fullname" . }}-talos
{{- else }}{{ .Values.talos.existingSecret }}
{{- end -}}
{{- end -}}

{{/* The exporter's file. What it sends to Alertmanager is labelled as the rules' alerts are, to take their routes. */}}
{{- define "talos-health.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- range ($config.notify).receivers -}}
{{- if eq (toString .type) "alertmanager" -}}
{{- $labels := include "talos-health.alertLabels" $ | fromYaml -}}
{{- range $key, $value := $config.notify.labels }}{{ $_ := set $labels $key $value }}{{ end -}}
{{- $_ := set $config.notify "labels" $labels -}}
{{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{/* YAML reads a bare off as false. */}}
{{- define "talos-health.findings" -}}
{{- .Values.web.findings | default "off" -}}
{{- end -}}

{{/* In bytes, or empty without a limit. The rest is for what Go's heap does not count. */}}
{{- define "talos-health.goMemoryLimit" -}}
{{- with ((.Values.resources).limits).memory -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[kKMGT]i?$" (toString .) -}}
{{- mulf (toString . | trimSuffix $unit) (get $units $unit) 0.9 | int64 -}}
{{- end -}}
{{- end -}}

{{/* Takes a map, and continues an object's metadata. --set makes numbers of what must be text. */}}
{{- define "talos-health.annotations" -}}
{{- with . }}
  annotations:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
{{- end -}}
{{- end -}}
