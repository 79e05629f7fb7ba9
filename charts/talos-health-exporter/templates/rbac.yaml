{{- if .Values.rbac.create -}}
{{- $name := include "talos-health.fullname" . -}}
{{- $enabled := include "talos-health.collectors" . | fromYamlArray -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "talos-health.labels" (list .) | nindent 4 }}
rules:
  {{- range (.Files.Get "generated/permissions.yaml" | fromYaml).permissions }}
  {{- $readers := list }}
  {{- range .collectors }}{{ if has . $enabled }}{{ $readers = append $readers . }}{{ end }}{{ end }}
  {{- if $readers }}
  # For {{ ternary "every collector" (join ", " $readers) (eq (len $readers) (len $enabled)) }}.
  {{- list .rule | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "talos-health.labels" (list .) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "talos-health.serviceAccount" . | quote }}
    namespace: {{ quote .Release.Namespace }}
{{- if .Values.rbac.podLogs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: kube-system
  labels:
    {{- include "talos-health.labels" (list .) | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: kube-system
  labels:
    {{- include "talos-health.labels" (list .) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "talos-health.serviceAccount" . | quote }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
{{- end }}
