# The source of values.schema.json. The generator adds the definitions collectorName, alertName,
# config, usedLabel and instanceLabel, and closes every object that lists its properties, so that a typo is refused.
$schema: http://json-schema.org/draft-07/schema#
definitions:
  text: &text {type: string}
  texts: &texts {type: array, items: {type: string, minLength: 1}}
  switch: &switch {type: boolean}
  # The API server checks what is passed through to it.
  object: &object {type: object}
  objects: &objects {type: array, items: {type: object}}
  labels: &labels {type: object, additionalProperties: {type: [string, number, boolean]}}
  duration: &duration {type: string, minLength: 2, pattern: '^([0-9]+y)?([0-9]+w)?([0-9]+d)?([0-9]+h)?([0-9]+m)?([0-9]+s)?([0-9]+ms)?$'}
  secretKey: &secretKey {type: string, pattern: '^[-._a-zA-Z0-9]+$'}
  # A label that the rules already use would merge alerts, or cut them off from their series.
  freeLabel: &freeLabel
    type: string
    pattern: ^[a-zA-Z][a-zA-Z0-9_]*$
    not: {$ref: '#/definitions/usedLabel'}
  alertLabels: &alertLabels
    <<: *labels
    propertyNames: *freeLabel
  quantities: &quantities
    type: [object, 'null']
    properties:
      cpu: {type: [string, number, 'null']}
      memory: {type: [string, integer, 'null'], pattern: '^[0-9]+(\.[0-9]+)?(k|M|G|T|Ki|Mi|Gi|Ti)?$'}
      ephemeral-storage: {type: [string, integer]}
properties:
  # A parent chart's condition.
  enabled: *switch
  global: *object
  image:
    required: [repository]
    properties:
      registry: *text
      repository: {type: string, minLength: 1}
      tag: *text
      digest: {type: string, pattern: '^(sha256:[0-9a-f]{64})?$'}
      pullPolicy: {enum: [Always, IfNotPresent, Never]}
  imagePullSecrets: {type: array, items: {required: [name], properties: {name: *text}}}
  talos:
    properties:
      serviceAccount: {properties: {create: *switch}}
      existingSecret: *text
      existingSecretKey: *secretKey
      context: *text
      endpoints: *texts
      nodes: *texts
  kubernetes:
    properties: {kubePrism: *switch, server: *text, clusterEndpoint: *text}
  collectors:
    type: object
    propertyNames: {$ref: '#/definitions/collectorName'}
    additionalProperties: *switch
  config: {$ref: '#/definitions/config'}
  notify: {properties: {existingSecret: *text}}
  web:
    required: [port]
    properties:
      port: {type: integer, minimum: 1024, maximum: 65535}
      findings: {enum: [loopback, all, 'off', false]}
      existingSecret: *text
      existingSecretKey: *secretKey
  log:
    required: [level, format]
    properties:
      level: {enum: [debug, info, warn, error]}
      format: {enum: [logfmt, json]}
  prometheusRelease: *text
  clusterLabel: {allOf: [*freeLabel, not: {$ref: '#/definitions/instanceLabel'}]}
  serviceMonitor:
    properties:
      enabled: *switch
      namespace: *text
      labels: *labels
      interval: *duration
      scrapeTimeout: *duration
      clusterName: *text
      scheme: {enum: [http, https]}
      tlsConfig: *object
      basicAuth: {properties: {username: *object, password: *object}}
      relabelings: *objects
      metricRelabelings: *objects
  prometheusRule:
    properties:
      enabled: *switch
      namespace: *text
      labels: *labels
      runbookBase: {type: string, pattern: '^(https?://\S+)?$'}
      alertLabels: *alertLabels
      alerts:
        type: object
        propertyNames: {$ref: '#/definitions/alertName'}
        additionalProperties:
          properties:
            enabled: *switch
            for: *duration
            severity: {type: string, minLength: 1}
            labels: *alertLabels
  dashboards:
    properties: {enabled: *switch, namespace: *text, labels: *labels, annotations: *labels}
  vmServiceScrape: {properties: {enabled: *switch}}
  vmRule: {properties: {enabled: *switch}}
  grafanaDashboard:
    properties: {enabled: *switch, namespace: *text, labels: *labels, instanceSelector: *object, allowCrossNamespaceImport: *switch, folder: *text}
  ingress:
    properties: {enabled: *switch, className: *text, hosts: *texts, tls: *objects, labels: *labels, annotations: *labels}
  httpRoute:
    properties: {enabled: *switch, parentRefs: *objects, hostnames: *texts, filters: *objects, labels: *labels, annotations: *labels}
  networkPolicy:
    properties: {enabled: *switch, from: *objects, egress: *objects}
  replicas: {type: integer, minimum: 0}
  hostNetwork: {enum: [auto, true, false]}
  priorityClassName: *text
  resources:
    properties: {requests: *quantities, limits: *quantities}
  tolerations: *objects
  nodeSelector: {type: object, additionalProperties: *text}
  affinity: *object
  topologySpreadConstraints: *objects
  podSecurityContext: *object
  securityContext: *object
  rbac: {properties: {create: *switch, podLogs: *switch}}
  serviceAccount:
    properties: {create: *switch, name: *text, annotations: *labels}
  service:
    properties: {labels: *labels, annotations: *labels}
  fullnameOverride: *text
  commonLabels: *labels
  podLabels: *labels
  podAnnotations: *labels
  extraArgs: *texts
  extraEnv: {type: array, items: {required: [name], properties: {name: *text, value: *text, valueFrom: *object}}}
  envFrom: *objects
  extraObjects: {type: array, items: {type: [object, string]}}
  extraVolumes: *objects
  extraVolumeMounts: *objects
required: [image, web, log, clusterLabel, replicas]
