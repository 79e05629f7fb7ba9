# VictoriaMetrics and the Grafana Operator in their own namespace, with the page exposed.
hostNetwork: false
global:
  imagePullSecrets: [shared, {name: own}]
imagePullSecrets: [{name: own}]
web:
  findings: all
serviceMonitor:
  namespace: default
  clusterName: production
  metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: go_.*}]
prometheusRule:
  namespace: default
vmServiceScrape:
  enabled: true
vmRule:
  enabled: true
grafanaDashboard:
  enabled: true
  instanceSelector: {matchLabels: {dashboards: grafana}}
  folder: Talos
ingress:
  enabled: true
  className: internal
  hosts: [health.example.com]
  tls: [{hosts: [health.example.com], secretName: health-tls}]
httpRoute:
  enabled: true
  parentRefs: [{name: internal, namespace: gateways}]
  hostnames: [health.example.com]
networkPolicy:
  enabled: true
  from:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}
envFrom:
  - secretRef: {name: omni}
extraObjects:
  - apiVersion: v1
    kind: Secret
    metadata: {name: "{{ .Release.Name }}-object"}
  - |
    apiVersion: v1
    kind: Secret
    metadata:
      name: {{ .Release.Name }}-text
