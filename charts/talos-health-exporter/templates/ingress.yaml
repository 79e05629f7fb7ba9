{{- $values := .Values.ingress | default dict -}}
{{- if $values.enabled -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "talos-health.metadata" (list . $values.labels) | nindent 2 }}
  {{- include "talos-health.annotations" $values.annotations }}
spec:
  {{- with $values.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $values.tls }}
  tls:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range $values.hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "talos-health.fullname" $ | quote }}
                port:
                  name: metrics
    {{- end }}
{{- end }}
