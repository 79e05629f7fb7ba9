# With other-values.yaml, every released value, none at its default.
# The manifests must hold each word that begins with "kept", and the text of each "shows" comment.
image:
  registry: kept.example
  repository: kept-repository
  tag: kept-tag
  digest: sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa # shows: @sha256:aaaa
  pullPolicy: Never # shows: imagePullPolicy: Never
imagePullSecrets: [{name: kept-pull-secret}]
talos:
  existingSecret: kept-talos-secret
  existingSecretKey: kept-talos-key
  context: kept-context
  endpoints: [kept-endpoint.example]
  nodes: [kept-node.example]
kubernetes:
  server: https://kept-server.example
  clusterEndpoint: kept-vip.example
collectors: {webhook: false} # shows: --no-collector.webhook
config: {ignore: {nodes: [kept-ignored]}}
web:
  port: 10999 # shows: containerPort: 10999
  findings: all # shows: --web.findings=all
  existingSecret: kept-web-secret
  existingSecretKey: kept-web-key
log:
  level: debug # shows: --log.level=debug
  format: json # shows: --log.format=json
prometheusRelease: kept-release
clusterLabel: kept_cluster_label
serviceMonitor:
  enabled: true # shows: kind: ServiceMonitor
  labels: {team: kept-monitor-label}
  interval: 47s # shows: interval: 47s
  scrapeTimeout: 43s # shows: scrapeTimeout: 43s
  clusterName: kept-cluster-name
  scheme: https # shows: scheme: https
  tlsConfig: {serverName: kept-tls-name}
  basicAuth: {username: {name: kept-scraper, key: username}}
  relabelings: [{action: labeldrop, regex: kept_target_label}]
  metricRelabelings: [{action: labeldrop, regex: kept_metric_label}]
prometheusRule:
  enabled: true # shows: kind: PrometheusRule
  labels: {team: kept-rule-label}
  runbookBase: https://kept-runbooks.example
  alertLabels: {team: kept-alert-label}
  alerts:
    TalosClockNotSynced: {enabled: false} # hides: alert: TalosClockNotSynced
    TalosMirrorPodMissing:
      for: 41m # shows: for: 41m
      severity: kept-severity
      labels: {owner: kept-one-alert}
dashboards:
  enabled: true # shows: talos-health-cluster.json
  namespace: kept-dashboard-namespace
  labels: {team: kept-dashboard-label}
  annotations: {folder: kept-dashboard-annotation}
replicas: 3 # shows: replicas: 3
hostNetwork: false # hides: hostNetwork: true
priorityClassName: kept-priority
resources:
  requests:
    cpu: 31m # shows: cpu: 31m
    memory: 71Mi # shows: memory: 71Mi
  limits:
    cpu: 901m # shows: cpu: 901m
    memory: 701Mi # shows: memory: 701Mi
tolerations: [{key: kept-taint, operator: Exists}]
nodeSelector: {pool: kept-pool}
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kept-affinity}]
topologySpreadConstraints: [{topologyKey: kept-spread, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]
podSecurityContext: {runAsUser: 4711} # shows: runAsUser: 4711
securityContext: {runAsGroup: 4712} # shows: runAsGroup: 4712
serviceAccount:
  name: kept-account
  annotations: {note: kept-annotation-of-account}
service:
  labels: {team: kept-service-label}
  annotations: {note: kept-service-annotation}
fullnameOverride: kept-full-name
commonLabels: {org: kept-common-label}
podLabels: {team: kept-pod-label}
podAnnotations: {note: kept-pod-annotation}
extraArgs: [--kube.context=kept-argument]
extraEnv: [{name: NOTE, value: kept-environment}]
extraVolumes: [{name: extra, configMap: {name: kept-volume}}]
extraVolumeMounts: [{name: extra, mountPath: /kept-mount}]
