{{- $values := .Values.networkPolicy | default dict -}}
{{- if $values.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "talos-health.metadata" (list .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "talos-health.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: metrics, protocol: TCP}
      {{- with $values.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  # With no rules of the user's it may dial anything, also in a namespace that denies by default.
  egress:
    {{- toYaml ($values.egress | default (list dict)) | nindent 4 }}
{{- end }}
