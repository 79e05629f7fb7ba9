apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "talos-health-exporter"
  labels:
    app.kubernetes.io/instance: talos-health-exporter
    app.kubernetes.io/name: talos-health-exporter
    app.kubernetes.io/version: 0.1.0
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
  # For mirror_pod, cni, rbac, apid, etcd, node, machine, controller, addon, apiserver, webhook, lease, health.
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
  # For cni, rbac, apid, etcd, node, machine, controller, addon, apiserver, apiservice, lease, credential, health.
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
