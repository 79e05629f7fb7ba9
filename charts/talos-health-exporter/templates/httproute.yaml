{{- $values := .Values.httpRoute | default dict -}}
{{- if $values.enabled -}}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "talos-health.metadata" (list . $values.labels) | nindent 2 }}
  {{- include "talos-health.annotations" $values.annotations }}
spec:
  parentRefs:
    {{- toYaml $values.parentRefs | nindent 4 }}
  hostnames:
    {{- toYaml $values.hostnames | nindent 4 }}
  rules:
    - backendRefs:
        - name: {{ include "talos-health.fullname" . | quote }}
          port: {{ .Values.web.port }}
      {{- with $values.filters }}
      filters:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
