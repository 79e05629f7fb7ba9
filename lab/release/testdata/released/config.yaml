# Every key of the released configuration file, none at its default.
version: 1
expect:
  rbac:
    - {kind: ClusterRole, name: expected}
    - {kind: ClusterRoleBinding, name: expected}
    - {kind: Role, namespace: default, name: expected}
    - {kind: RoleBinding, namespace: default, name: expected}
  static_pods:
    - {name: on-control-planes, nodes: controlplane}
    - {name: on-workers, namespace: default, nodes: worker}
    - {name: everywhere, nodes: all}
  leases:
    - {name: expected, namespace: kube-system}
ignore:
  nodes: ["w[2-9]"]
  services: ["cr?"]
  controllers: [k8s.NodeApplyController]
  manifests: ["99-*"]
  diagnostics: [address-overlap]
  static_pods: [kube-system/kube-scheduler]
  leases: [kube-scheduler]
  rbac: ["ClusterRole/system:talos-nodes"]
  webhooks: ["*.example.test"]
  api_services: [v1beta1.metrics.k8s.io]
  checks: [etcd_healthy]
thresholds:
  etcd_space_ratio: 0.9
  etcd_raft_lag: 500
  etcd_slow_write: 1.5s
  controller_failing: 2m30s
  certificate_expiry: 1d
  lease_transitions: 6
