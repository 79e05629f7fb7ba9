{{/* Parts of the pod. All but the probe are YAML lists, which may be empty. */}}

{{- define "talos-health.args" -}}
- --web.listen-address=:{{ .Values.web.port }}
- --web.findings={{ include "talos-health.findings" . }}
- --log.level={{ .Values.log.level }}
- --log.format={{ .Values.log.format }}
{{- if .Values.web.existingSecret }}
- --web.config.file=/etc/talos-health-exporter/web/{{ .Values.web.existingSecretKey }}
{{- end }}
{{- if .Values.config }}
- --config.file=/etc/talos-health-exporter/config/config.yaml
{{- end }}
{{- with .Values.serviceMonitor.clusterName }}
{{- if not (regexMatch "(^| )--cluster[.]name\\b" (join " " $.Values.extraArgs)) }}
- {{ print "--cluster.name=" . | quote }}
{{- end }}
{{- end }}
{{- with ternary "https://127.0.0.1:7445" .Values.kubernetes.server .Values.kubernetes.kubePrism }}
- {{ print "--kube.server=" . | quote }}
{{- end }}
{{- with .Values.kubernetes.clusterEndpoint }}
- {{ print "--kube.cluster-endpoint=" . | quote }}
{{- end }}
{{- if include "talos-health.talosSecret" . }}
- --talosconfig=/var/run/secrets/talos.dev/{{ ternary "config" .Values.talos.existingSecretKey .Values.talos.serviceAccount.create }}
{{- end }}
{{- with .Values.talos.context }}
- {{ print "--talos.context=" . | quote }}
{{- end }}
{{- with .Values.talos.endpoints }}
- {{ join "," . | print "--talos.endpoints=" | quote }}
{{- end }}
{{- with .Values.talos.nodes }}
- {{ join "," . | print "--talos.nodes=" | quote }}
{{- end }}
{{- range $name, $on := .Values.collectors }}
{{- if not $on }}
- --no-collector.{{ $name }}
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end -}}

{{- define "talos-health.env" -}}
{{- $limit := include "talos-health.goMemoryLimit" . -}}
{{- range .Values.extraEnv }}
- {{ toJson . }}
{{- if eq .name "GOMEMLIMIT" }}{{ $limit = "" }}{{ end }}
{{- end }}
{{- with $limit }}
- {name: GOMEMLIMIT, value: {{ quote . }}}
{{- end }}
{{- end -}}

{{/* Takes a list: the root and a path. The kubelet has no password or client certificate. */}}
{{- define "talos-health.probe" -}}
{{- if (first .).Values.web.existingSecret -}}
tcpSocket:
  port: metrics
{{- else -}}
httpGet:
  path: {{ last . }}
  port: metrics
{{- end -}}
{{- end -}}

{{/* No subPath, or a renewed credential would never reach the pod. */}}
{{- define "talos-health.volumeMounts" -}}
{{- if include "talos-health.talosSecret" . }}
- {name: talos, mountPath: /var/run/secrets/talos.dev, readOnly: true}
{{- end }}
{{- if .Values.config }}
- {name: config, mountPath: /etc/talos-health-exporter/config, readOnly: true}
{{- end }}
{{- if .Values.web.existingSecret }}
- {name: web, mountPath: /etc/talos-health-exporter/web, readOnly: true}
{{- end }}
{{- if (.Values.notify).existingSecret }}
- {name: notify, mountPath: /etc/notify, readOnly: true}
{{- end }}
{{- range .Values.extraVolumeMounts }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "talos-health.volumes" -}}
{{- with include "talos-health.talosSecret" . }}
- {name: talos, secret: {secretName: {{ quote . }}, optional: true}}
{{- end }}
{{- if .Values.config }}
- {name: config, configMap: {name: {{ include "talos-health.fullname" . | quote }}}}
{{- end }}
{{- with .Values.web.existingSecret }}
- {name: web, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with (.Values.notify).existingSecret }}
- {name: notify, secret: {secretName: {{ quote . }}, optional: true}}
{{- end }}
{{- range .Values.extraVolumes }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "talos-health.tolerations" -}}
{{- range .Values.tolerations }}
- {{ toJson . }}
{{- end }}
{{- if include "talos-health.hostNetwork" . }}
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
- {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
- {key: node.cilium.io/agent-not-ready, operator: Exists}
{{- end }}
{{- end -}}

{{- define "talos-health.spreading" -}}
{{- if .Values.topologySpreadConstraints }}
{{- toYaml .Values.topologySpreadConstraints }}
{{- else if gt (int .Values.replicas) 1 }}
- topologyKey: kubernetes.io/hostname
  maxSkew: 1
  whenUnsatisfiable: ScheduleAnyway
  matchLabelKeys: [pod-template-hash]
  labelSelector:
    matchLabels:
      {{- include "talos-health.selector" . | nindent 6 }}
{{- end }}
{{- end -}}
