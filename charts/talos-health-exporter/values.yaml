# The defaults need no CRD, and make the checks that Kubernetes alone allows.

image:
  registry: ghcr.io
  repository: taloshealthexporter/talos-health-exporter
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:4f53...; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
global:
  # Replaces image.registry, for parent charts.
  imageRegistry: ""
  # Added to imagePullSecrets. Each is a name, or {name: NAME}.
  imagePullSecrets: []

# Access to the Talos API: either serviceAccount or existingSecret. The pod starts without the
# Secret, and reads it when it appears or changes.
talos:
  serviceAccount:
    # Asks Talos for an os:reader credential. Patch the control planes first: the patch adds the CRD.
    create: false
  # A Secret in the release's namespace that holds a talosconfig.
  existingSecret: ""
  existingSecretKey: config
  # These replace what the talosconfig says. A ServiceAccount needs none of them: its endpoint,
  # talos.default, is replaced by the control planes' addresses.
  context: ""
  endpoints: []
  nodes: []

# The exporter starts at the in-cluster address, and fails over to the API servers' own.
kubernetes:
  # Start at Talos's KubePrism, which needs no Service routing. Needs the host's network.
  kubePrism: false
  # Or start at this URL.
  server: ""
  # The cluster's VIP or load balancer, to probe. It is learned from the cluster if empty.
  clusterEndpoint: ""

# Turn a collector off with, say, `webhook: false`. The ClusterRole shrinks to match.
collectors: {}

# The exporter's configuration file, as in docs/configuration.md. A change restarts the pod.
config: {}

# For config.notify, as in docs/notify.md.
notify:
  # A Secret with the receivers' URLs, and any certificates or passwords. Each key is a file in
  # /etc/notify, to name as url_file. The pod starts without the Secret, and reads it at each send.
  existingSecret: ""

web:
  port: 10650
  # Who may see the status page and the findings API, which quote logs: loopback, all or off.
  # Loopback is a port-forward and, on the host's network, whatever else uses that node's.
  findings: loopback
  # A Secret with the file for --web.config.file, for TLS and authentication. The Secret's other
  # keys are mounted beside it, so the file can name them by relative paths.
  existingSecret: ""
  existingSecretKey: web-config.yml

log:
  level: info
  format: logfmt

# The `release` label by which kube-prometheus-stack selects the ServiceMonitor and the rules:
# the name of its Helm release.
prometheusRelease: ""

# The label that tells clusters apart in the rules and dashboards. It may be absent from the series.
clusterLabel: cluster

serviceMonitor:
  enabled: false
  # The release's namespace if empty. The Secrets of tlsConfig and basicAuth must be in it.
  namespace: ""
  labels: {}
  interval: 15s
  scrapeTimeout: 10s
  # If set, every scraped series gets it as its clusterLabel, and the exporter as --cluster.name.
  clusterName: ""
  # These three must match the web configuration.
  scheme: http
  tlsConfig: {}
  basicAuth: {}
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: false
  # The release's namespace if empty. Every alert gets it as its `namespace` label, unless alertLabels
  # has one: an AlertmanagerConfig routes only the alerts that name its own namespace.
  namespace: ""
  labels: {}
  # An alert's runbook_url is this, its name and ".md". The project's own runbooks if empty.
  runbookBase: ""
  # Added to every alert, also to those that config.notify sends if it has an Alertmanager.
  alertLabels: {}
  # Changes to single alerts:
  #   TalosClockNotSynced: {enabled: false}
  #   TalosMirrorPodMissing: {for: 2m, severity: critical, labels: {team: platform}}
  alerts: {}

# For VictoriaMetrics's operator. They take all other settings from serviceMonitor and prometheusRule.
vmServiceScrape:
  enabled: false
vmRule:
  enabled: false

# One ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  # The release's namespace if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# One GrafanaDashboard for each, for the Grafana Operator.
grafanaDashboard:
  enabled: false
  # The release's namespace if empty.
  namespace: ""
  labels: {}
  # Selects Grafana instances; all of them if empty.
  instanceSelector: {}
  allowCrossNamespaceImport: true
  folder: ""

# Either exposes the status page, the APIs and /metrics, which show node names and addresses and quote
# logs and events. Both need web.findings=all, and neither adds authentication.
ingress:
  enabled: false
  className: ""
  hosts: []
  tls: []
  labels: {}
  annotations: {}
httpRoute:
  enabled: false
  parentRefs: []
  hostnames: []
  filters: []
  labels: {}
  annotations: {}

# Needs hostNetwork=false, since no policy applies on the host's network.
networkPolicy:
  enabled: false
  # The peers that may reach the exporter's port; all if empty.
  from: []
  # Egress rules; all is allowed if empty. The exporter dials the API servers, apid, DNS and its receivers.
  egress: []

# Two or more are spread over nodes and get a disruption budget. On the host's network each needs a
# node of its own.
replicas: 1

# On the host's network the pod starts while the CNI is broken. auto is true in kube-system, which
# Talos exempts from Pod Security. Elsewhere, true needs a namespace at the privileged level.
hostNetwork: auto

# auto is system-cluster-critical in kube-system, and none elsewhere.
priorityClassName: auto

# GOMEMLIMIT is set to 90% of the memory limit. A CNI outage is when the exporter needs the most.
resources:
  requests:
    cpu: 20m
    memory: 64Mi
  limits:
    cpu: "1"
    memory: 512Mi

# On the host's network, the taints of a node with no working CNI are tolerated as well.
# Tolerating everything would keep the pod on a dead node, and bring it back to a drained one.
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  - {key: CriticalAddonsOnly, operator: Exists}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# If set, these replace the spreading of two or more replicas.
topologySpreadConstraints: []

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

rbac:
  create: true
  # Without Talos, say why a control-plane pod or an add-on crashes. It permits reading the log of any pod in kube-system.
  podLogs: false
serviceAccount:
  create: true
  name: ""
  annotations: {}
service:
  labels: {}
  annotations: {}

fullnameOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
# Further manifests, as objects or as text. Each is a template.
extraObjects: []
