# Rendered from the chart by `go -C lab generate ./chart`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "talos-health-exporter"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: talos-health-exporter
    app.kubernetes.io/name: talos-health-exporter
    app.kubernetes.io/version: 0.2.0
---
apiVersion: talos.dev/v1alpha1
kind: ServiceAccount
metadata:
  name: "talos-health-exporter-talos"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: talos-health-exporter
    app.kubernetes.io/name: talos-health-exporter
    app.kubernetes.io/version: 0.2.0
spec:
  roles:
    - os:reader
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "talos-health-exporter"
  labels:
    app.kubernetes.io/instance: talos-health-exporter
    app.kubernetes.io/name: talos-health-exporter
    app.kubernetes.io/version: 0.2.0
rules:
  # For mirror_pod.
  - apiGroups:
    - ""
    resources:
    - limitranges
    - namespaces
    - resourcequotas
    verbs:
    - list
    - watch
  # For mirror_pod, cni, rbac, apid, etcd, node, machine, kernel, volume, network, controller, addon, apiserver, webhook, lease, health.
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - list
    - watch
  # For mirror_pod, cni, rbac, addon, apiserver, webhook, lease, health.
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - list
    - watch
  # For mirror_pod, webhook.
  - apiGroups:
    - ""
    resources:
    - services
    verbs:
    - list
    - watch
  # For mirror_pod, webhook.
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - mutatingwebhookconfigurations
    - validatingwebhookconfigurations
    verbs:
    - list
    - watch
  # For mirror_pod.
  - apiGroups:
    - admissionregistration.k8s.io
    resources:
    - validatingadmissionpolicies
    - validatingadmissionpolicybindings
    verbs:
    - list
    - watch
  # For mirror_pod, webhook.
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - list
    - watch
  # For mirror_pod.
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - priorityclasses
    verbs:
    - list
    - watch
  # For mirror_pod, rbac, apiserver, webhook, lease, health.
  - apiGroups:
    - ""
    resourceNames:
    - kubeadm-config
    resources:
    - configmaps
    verbs:
    - list
    - watch
  # For every collector.
  - nonResourceURLs:
    - /readyz
    - /version
    verbs:
    - get
  # For cni, addon.
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - list
    - watch
  # For cni, rbac, addon, health.
  - apiGroups:
    - apps
    resources:
    - daemonsets
    - deployments
    verbs:
    - list
    - watch
  # For cni, addon.
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
  # For cni, rbac, apid, etcd, node, machine, kernel, volume, network, controller, addon, apiserver, apiservice, lease, credential, health.
  - apiGroups:
    - discovery.k8s.io
    resourceNames:
    - kubernetes
    resources:
    - endpointslices
    verbs:
    - list
    - watch
  # For rbac.
  - apiGroups:
    - ""
    resources:
    - serviceaccounts
    verbs:
    - list
    - watch
  # For rbac.
  - apiGroups:
    - rbac.authorization.k8s.io
    resources:
    - clusterrolebindings
    - clusterroles
    - rolebindings
    - roles
    verbs:
    - list
    - watch
  # For node.
  - apiGroups:
    - certificates.k8s.io
    resources:
    - certificatesigningrequests
    verbs:
    - list
    - watch
  # For apiserver, webhook.
  - nonResourceURLs:
    - /metrics
    verbs:
    - get
  # For apiservice.
  - apiGroups:
    - apiregistration.k8s.io
    resources:
    - apiservices
    verbs:
    - list
    - watch
  # For lease.
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - list
    - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "talos-health-exporter"
  labels:
    app.kubernetes.io/instance: talos-health-exporter
    app.kubernetes.io/name: talos-health-exporter
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "talos-health-exporter"
subjects:
  - kind: ServiceAccount
    name: "talos-health-exporter"
    namespace: "kube-system"
---
apiVersion: v1
kind: Service
metadata:
  name: "talos-health-exporter"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: talos-health-exporter
    app.kubernetes.io/name: talos-health-exporter
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    app.kubernetes.io/name: talos-health-exporter
    app.kubernetes.io/instance: "talos-health-exporter"
  # A node that loses the API server has its pods marked as not ready, though they still run.
  publishNotReadyAddresses: true
  ports:
    - name: metrics
      port: 10650
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "talos-health-exporter"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: talos-health-exporter
    app.kubernetes.io/name: talos-health-exporter
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: talos-health-exporter
      app.kubernetes.io/instance: "talos-health-exporter"
  strategy:
    type: RollingUpdate
    rollingUpdate:
      # The old pod must free the port first. Recreate would wait for ever for one on a dead node.
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: talos-health-exporter
        app.kubernetes.io/name: talos-health-exporter
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: "talos-health-exporter"
      automountServiceAccountToken: true
      enableServiceLinks: false
      hostNetwork: true
      # The node's resolver, since cluster DNS fails with the CNI.
      dnsPolicy: Default
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: exporter
          image: "ghcr.io/taloshealthexporter/talos-health-exporter:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - --web.listen-address=:10650
            - --web.findings=loopback
            - --log.level=info
            - --log.format=logfmt
            - --talosconfig=/var/run/secrets/talos.dev/config
          env:
            - name: GOMEMLIMIT
              value: "483183820"
          ports:
            - name: metrics
              containerPort: 10650
          # Neither probe depends on the watched APIs: a blind exporter must still be scraped.
          livenessProbe:
            httpGet:
              path: /-/healthy
              port: metrics
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet:
              path: /-/ready
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              cpu: "1"
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - mountPath: /var/run/secrets/talos.dev
              name: talos
              readOnly: true
      volumes:
        - name: talos
          secret:
            optional: true
            secretName: talos-health-exporter-talos
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 60
        - effect: NoExecute
          key: node.kubernetes.io/not-ready
          operator: Exists
          tolerationSeconds: 300
        - effect: NoSchedule
          key: node.kubernetes.io/not-ready
          operator: Exists
        - effect: NoSchedule
          key: node.kubernetes.io/network-unavailable
          operator: Exists
        - key: node.cilium.io/agent-not-ready
          operator: Exists
