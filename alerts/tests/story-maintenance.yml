# Planned work fires nothing, unless it never ends.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
# The worst order: alerts see the shared rules one evaluation late.
group_eval_order: [talos-health.etcd, talos-health.shared]
tests:
  # Each node is away for five minutes and boots for two. Its pods need three more.
  - name: A rolling Talos upgrade fires nothing
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x48'}
      - {series: 'talos_health_collector_success{collector="apid"}', values: '1x48'}
      - {series: 'talos_health_collector_success{collector="etcd"}', values: '1x48'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane", address="192.0.2.11"}', values: '1x48'}
      - {series: 'talos_health_node_info{node="cp2", role="controlplane", address="192.0.2.12"}', values: '1x48'}
      - {series: 'talos_health_node_info{node="cp3", role="controlplane", address="192.0.2.13"}', values: '1x48'}
      - {series: 'talos_health_node_info{node="w1", role="worker", address="192.0.2.21"}', values: '1x48'}
      - {series: 'talos_health_node_info{node="w2", role="worker", address="192.0.2.22"}', values: '1x48'}
      - {series: 'talos_health_etcd_has_quorum', values: '1x48'}
      - {series: 'talos_health_apid_up{node="cp1"}', values: '1x2 0x4 1x40'}
      - {series: 'talos_health_node_ready{node="cp1"}', values: '1x3 0x5 1x38'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp1", reason="booting"}', values: '_x8 480x1 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp1", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x10 2x2 stale'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp1", reason="upgrading"}', values: '_ 60x6 stale'}
      - {series: 'talos_health_etcd_member_healthy{node="cp1", member_id="b1"}', values: '1x1 0x7 1x38'}
      - {series: 'talos_health_apiserver_up{node="cp1", address="192.0.2.11:6443"}', values: '1x1 0x8 1x37'}
      - {series: 'talos_health_mirror_pod_mismatch{node="cp1", object_namespace="kube-system", static_pod="kube-apiserver"}', values: '0 stale _x8 1x1 0x36'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp1"}', values: '-86400+0x2 stale _x4 480x40'}
      - {series: 'talos_health_apid_up{node="cp2"}', values: '1x13 0x4 1x29'}
      - {series: 'talos_health_node_ready{node="cp2"}', values: '1x14 0x5 1x27'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp2", reason="booting"}', values: '_x19 1140x1 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp2", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x21 2x2 stale'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp2", reason="upgrading"}', values: '_x12 720x6 stale'}
      - {series: 'talos_health_etcd_member_healthy{node="cp2", member_id="b2"}', values: '1x12 0x7 1x27'}
      - {series: 'talos_health_apiserver_up{node="cp2", address="192.0.2.12:6443"}', values: '1x12 0x8 1x26'}
      - {series: 'talos_health_mirror_pod_mismatch{node="cp2", object_namespace="kube-system", static_pod="kube-apiserver"}', values: '0x11 stale _x8 1x1 0x25'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp2"}', values: '-86400+0x13 stale _x4 1140x29'}
      - {series: 'talos_health_apid_up{node="cp3"}', values: '1x24 0x4 1x18'}
      - {series: 'talos_health_node_ready{node="cp3"}', values: '1x25 0x5 1x16'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp3", reason="booting"}', values: '_x30 1800x1 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp3", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x32 2x2 stale'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp3", reason="upgrading"}', values: '_x23 1380x6 stale'}
      - {series: 'talos_health_etcd_member_healthy{node="cp3", member_id="b3"}', values: '1x23 0x7 1x16'}
      - {series: 'talos_health_apiserver_up{node="cp3", address="192.0.2.13:6443"}', values: '1x23 0x8 1x15'}
      - {series: 'talos_health_mirror_pod_mismatch{node="cp3", object_namespace="kube-system", static_pod="kube-apiserver"}', values: '0x22 stale _x8 1x1 0x14'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp3"}', values: '-86400+0x24 stale _x4 1800x18'}
      - {series: 'talos_health_apid_up{node="w1"}', values: '1x35 0x4 1x7'}
      - {series: 'talos_health_node_ready{node="w1"}', values: '1x36 0x5 1x5'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="w1", reason="booting"}', values: '_x41 2460x1 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="w1", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x43 2x2 stale'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="w1", reason="upgrading"}', values: '_x34 2040x6 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 48m
        exp_samples: []

  - name: A reboot whose stage was missed fires nothing
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x16'}
      - {series: 'talos_health_collector_success{collector="apid"}', values: '1x16'}
      - {series: 'talos_health_collector_success{collector="etcd"}', values: '1x16'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane", address="192.0.2.11"}', values: '1x16'}
      - {series: 'talos_health_node_info{node="cp2", role="controlplane", address="192.0.2.12"}', values: '1x16'}
      - {series: 'talos_health_node_info{node="cp3", role="controlplane", address="192.0.2.13"}', values: '1x16'}
      - {series: 'talos_health_apiserver_up{node="cp1", address="192.0.2.11:6443"}', values: '1x16'}
      - {series: 'talos_health_apid_up{node="cp2"}', values: '1x2 0x4 1x8'}
      - {series: 'talos_health_node_ready{node="cp2"}', values: '1x3 0x5 1x6'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp2", reason="booting"}', values: '_x8 480x1 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp2", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x10 2x2 stale'}
      - {series: 'talos_health_etcd_member_healthy{node="cp2", member_id="b2"}', values: '1x1 0x7 1x6'}
      - {series: 'talos_health_apiserver_up{node="cp2", address="192.0.2.12:6443"}', values: '1x1 0x8 1x5'}
      - {series: 'talos_health_mirror_pod_mismatch{node="cp2", object_namespace="kube-system", static_pod="kube-apiserver"}', values: '0 stale _x8 1x1 0x4'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp2"}', values: '-86400+0x2 stale _x4 480x8'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 16m
        exp_samples: []

  - name: A reboot seen without Talos fires nothing
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x14'}
      - {series: 'talos_health_collector_success{collector="node"}', values: '1x14'}
      - {series: 'talos_health_collector_success{collector="apiserver"}', values: '1x14'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane", address="192.0.2.11"}', values: '1x14'}
      - {series: 'talos_health_node_info{node="cp2", role="controlplane", address="192.0.2.12"}', values: '1x14'}
      - {series: 'talos_health_node_info{node="cp3", role="controlplane", address="192.0.2.13"}', values: '1x14'}
      - {series: 'talos_health_apiserver_up{node="cp1", address="192.0.2.11:6443"}', values: '1x14'}
      - {series: 'talos_health_apiserver_up{node="cp2", address="192.0.2.12:6443"}', values: '1 0x7 1x5'}
      - {series: 'talos_health_node_ready{node="cp2"}', values: '1x1 0x5 1x6'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp2", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x8 2x2 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 14m
        exp_samples: []

  # The power fails at 2m. Machines boot from 5m, quorum is back at 10m, and all is well at 12m.
  - name: A cold start seen from outside fires nothing
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x24'}
      - {series: 'talos_health_collector_success{collector="rbac"}', values: '1x1 0x8 1x13'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane", address="192.0.2.11"}', values: '1x1 stale _x2 1x19'}
      - {series: 'talos_health_node_info{node="cp2", role="controlplane", address="192.0.2.12"}', values: '1x1 stale _x2 1x19'}
      - {series: 'talos_health_node_info{node="cp3", role="controlplane", address="192.0.2.13"}', values: '1x1 stale _x2 1x19'}
      - {series: 'talos_health_collector_success{collector="apiserver"}', values: '1x24'}
      - {series: 'talos_health_cluster_endpoint_ready{address="192.0.2.10:6443"}', values: '1x1 0x8 1x13'}
      - {series: 'talos_health_apiserver_up{node="cp1", address="192.0.2.11:6443"}', values: '1x1 0x7 1x14'}
      - {series: 'talos_health_node_ready{node="cp1"}', values: '1x1 stale _x8 1x13'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp1", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x11 5 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp2", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x10 5x1 stale'}
      - {series: 'talos_health_lease_renewed{object_namespace="kube-system", lease="kube-scheduler"}', values: '1x1 stale _x7 0x1 1x12'}
      - {series: 'talos_health_collector_success{collector="etcd"}', values: '1x1 0x2 1x19'}
      - {series: 'talos_health_etcd_has_quorum', values: '1x1 stale _x2 0x4 1x14'}
      - {series: 'talos_health_apid_up{node="cp1"}', values: '1x1 stale _x2 1x19'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp1", reason="booting"}', values: '_x5 300x4 stale'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp1"}', values: '-86400+0x1 stale _x2 300x19'}
      - {series: 'talos_health_apid_up{node="cp2"}', values: '1x1 stale _x2 0x1 1x17'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp2", reason="booting"}', values: '_x7 420x2 stale'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp2"}', values: '-86400+0x1 stale _x4 420x17'}
      - {series: 'talos_health_apid_up{node="cp3"}', values: '1x1 stale _x2 0x3 1x15'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp3", reason="booting"}', values: '_x9 540 stale'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp3"}', values: '-86400+0x1 stale _x6 540x15'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 24m
        exp_samples: []

  - name: A cold start seen without Talos fires nothing
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x24'}
      - {series: 'talos_health_collector_success{collector="rbac"}', values: '1x1 0x8 1x13'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane", address="192.0.2.11"}', values: '1x1 stale _x8 1x13'}
      - {series: 'talos_health_node_info{node="cp2", role="controlplane", address="192.0.2.12"}', values: '1x1 stale _x8 1x13'}
      - {series: 'talos_health_node_info{node="cp3", role="controlplane", address="192.0.2.13"}', values: '1x1 stale _x8 1x13'}
      - {series: 'talos_health_collector_success{collector="apiserver"}', values: '1x24'}
      - {series: 'talos_health_cluster_endpoint_ready{address="192.0.2.10:6443"}', values: '1x1 0x8 1x13'}
      - {series: 'talos_health_apiserver_up{node="cp1", address="192.0.2.11:6443"}', values: '1x1 0x7 1x14'}
      - {series: 'talos_health_node_ready{node="cp1"}', values: '1x1 stale _x8 1x13'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp1", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x11 5 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp2", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '_x10 5x1 stale'}
      - {series: 'talos_health_lease_renewed{object_namespace="kube-system", lease="kube-scheduler"}', values: '1x1 stale _x7 0x1 1x12'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 24m
        exp_samples: []

  # Its first scrape comes three minutes after the boot.
  - name: A cold start that Prometheus shares fires nothing
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x12'}
      - {series: 'talos_health_collector_success{collector="cni"}', values: '1x12'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane", address="192.0.2.11"}', values: '1x12'}
      - {series: 'talos_health_node_info{node="cp2", role="controlplane", address="192.0.2.12"}', values: '1x12'}
      - {series: 'talos_health_node_info{node="cp3", role="controlplane", address="192.0.2.13"}', values: '1x12'}
      - {series: 'talos_health_node_info{node="w1", role="worker", address="192.0.2.21"}', values: '1x12'}
      - {series: 'talos_health_node_info{node="w2", role="worker", address="192.0.2.22"}', values: '1x12'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp1"}', values: '-180+0x12'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp2"}', values: '-180+0x12'}
      - {series: 'talos_health_machine_boot_timestamp_seconds{node="cp3"}', values: '-180+0x12'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp3", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '4x5 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="w1", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '4x5 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="w2", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '4x5 stale'}
      - {series: 'talos_health_webhook_failing{webhook="pods.example.test", configuration="ValidatingWebhookConfiguration/policy", failure_policy="Fail"}', values: '1x6 0x5'}
      - {series: 'talos_health_apid_up{node="w2"}', values: '0x4 1x7'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 12m
        exp_samples: []

  - name: A cluster that stays unreachable pages once
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x28'}
      - {series: 'talos_health_collector_success{collector="apiserver"}', values: '1x28'}
      - {series: 'talos_health_collector_success{collector="rbac"}', values: '1x1 0x26'}
      - {series: 'talos_health_cluster_endpoint_ready{address="192.0.2.10:6443"}', values: '1x1 0x26'}
      - {series: 'talos_health_apiserver_up{node="cp1", address="192.0.2.11:6443"}', values: '1x1 0x26'}
      - {series: 'talos_health_apiserver_up{node="cp2", address="192.0.2.12:6443"}', values: '1x1 0x26'}
      - {series: 'talos_health_apiserver_up{node="cp3", address="192.0.2.13:6443"}', values: '1x1 0x26'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 14m
        exp_samples: []
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="TalosAPIServerNoneReady"}', value: 1}
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 28m
        exp_samples:
          - {labels: '{alertname="TalosAPIServerNoneReady"}', value: 1}

  - name: A node that never returns from its upgrade fires at 30 minutes
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x42'}
      - {series: 'talos_health_collector_success{collector="apid"}', values: '1x42'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane", address="192.0.2.11"}', values: '1x42'}
      - {series: 'talos_health_node_info{node="cp2", role="controlplane", address="192.0.2.12"}', values: '1x42'}
      - {series: 'talos_health_node_info{node="cp3", role="controlplane", address="192.0.2.13"}', values: '1x42'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp2", reason="upgrading"}', values: '0x42'}
      - {series: 'talos_health_apid_up{node="cp2"}', values: '1x1 0x40'}
      - {series: 'talos_health_node_ready{node="cp2"}', values: '1x2 0x39'}
      - {series: 'talos_health_etcd_member_healthy{node="cp2", member_id="b2"}', values: '1x1 0x40'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 29m
        exp_samples: []
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TalosNodeDown", node="cp2"}', value: 1}
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 42m
        exp_samples:
          - {labels: '{alertname="TalosNodeDown", node="cp2"}', value: 1}

  - name: An upgrade stalled on a refused mirror fires after the mute
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x33'}
      - {series: 'talos_health_collector_success{collector="mirror_pod"}', values: '1x33'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp1", reason="cordoned"}', values: '0x33'}
      - {series: 'talos_health_mirror_pod_mismatch{node="cp1", object_namespace="kube-system", static_pod="kube-apiserver"}', values: '0x4 1x28'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 29m
        exp_samples: []
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples:
          - {labels: '{alertname="TalosMirrorPodMissing", node="cp1"}', value: 1}
          - {labels: '{alertname="TalosNodeMaintenanceStuck", node="cp1"}', value: 1}

  # Each boot has a new start time, and looks like a cold start of this one-node cluster.
  - name: A node that boots over and over is not muted for ever
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x33'}
      - {series: 'talos_health_collector_success{collector="node"}', values: '1x33'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane", address="192.0.2.11"}', values: '1x33'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="cp1", reason="booting"}', values: '0x4 300x4 600x4 900x4 1200x4 1500x4 1800x3'}
      - {series: 'talos_health_rbac_object_missing{kind="ClusterRole", name="system:talos-nodes"}', values: '1x33'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 29m
        exp_samples: []
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples:
          - {labels: '{alertname="TalosNodeMaintenanceStuck", node="cp1"}', value: 1}
          - {labels: '{alertname="TalosRBACObjectMissing"}', value: 1}

  # Nothing is scraped from 13m to 18m.
  - name: A cold start that Prometheus shares, seen without Talos, fires nothing
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane"}', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_info{node="cp2", role="controlplane"}', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_info{node="cp3", role="controlplane"}', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_boot_info{node="cp1", boot_id="old"}', values: '1x12 stale'}
      - {series: 'talos_health_node_boot_info{node="cp1", boot_id="new"}', values: '_x18 1x22'}
      - {series: 'talos_health_node_boot_info{node="cp2", boot_id="old"}', values: '1x12 stale'}
      - {series: 'talos_health_node_boot_info{node="cp2", boot_id="new"}', values: '_x18 1x22'}
      - {series: 'talos_health_node_boot_info{node="cp3", boot_id="old"}', values: '1x12 stale'}
      - {series: 'talos_health_node_boot_info{node="cp3", boot_id="new"}', values: '_x18 1x22'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp1", cause="flannel_subnet_env_missing"}', values: '_x18 4x5 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp2", cause="flannel_subnet_env_missing"}', values: '_x18 4x5 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp3", cause="flannel_subnet_env_missing"}', values: '_x18 4x5 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 40m
        exp_samples: []

  - name: A gap in the scrapes is no cold start
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane"}', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_info{node="cp2", role="controlplane"}', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_info{node="cp3", role="controlplane"}', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_boot_info{node="cp1", boot_id="old"}', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_boot_info{node="cp2", boot_id="old"}', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_node_boot_info{node="cp3", boot_id="old"}', values: '1x12 stale _x4 1x22'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp1", cause="flannel_subnet_env_missing"}', values: '_x18 4x5 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp2", cause="flannel_subnet_env_missing"}', values: '_x18 4x5 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="cp3", cause="flannel_subnet_env_missing"}', values: '_x18 4x5 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TalosSandboxesFailingOnMostNodes"}', value: 1}

  - name: New nodes that outnumber the old, and pull their CNI for four minutes, fire nothing
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x30'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane"}', values: '1x30'}
      - {series: 'talos_health_node_ready{node="cp1"}', values: '1x30'}
      - {series: 'talos_health_node_info{node="w1", role="worker"}', values: '_x10 1x20'}
      - {series: 'talos_health_node_ready{node="w1"}', values: '_x10 0x3 1x16'}
      - {series: 'talos_health_cni_not_initialized{node="w1"}', values: '_x10 1x3 stale'}
      - {series: 'talos_health_node_info{node="w2", role="worker"}', values: '_x10 1x20'}
      - {series: 'talos_health_node_ready{node="w2"}', values: '_x10 0x3 1x16'}
      - {series: 'talos_health_cni_not_initialized{node="w2"}', values: '_x10 1x3 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="w1", cause="cni_not_initialized"}', values: '_x11 1x2 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 30m
        exp_samples: []

  - name: New nodes that never get a CNI fire
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x30'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane"}', values: '1x30'}
      - {series: 'talos_health_node_ready{node="cp1"}', values: '1x30'}
      - {series: 'talos_health_node_info{node="w1", role="worker"}', values: '_x10 1x20'}
      - {series: 'talos_health_node_ready{node="w1"}', values: '_x10 0x8 1x11'}
      - {series: 'talos_health_cni_not_initialized{node="w1"}', values: '_x10 1x8 stale'}
      - {series: 'talos_health_node_info{node="w2", role="worker"}', values: '_x10 1x20'}
      - {series: 'talos_health_node_ready{node="w2"}', values: '_x10 0x8 1x11'}
      - {series: 'talos_health_cni_not_initialized{node="w2"}', values: '_x10 1x8 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="w1", cause="cni_not_initialized"}', values: '_x11 1x7 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="TalosSandboxesFailingOnMostNodes"}', value: 1}
          - {labels: '{alertname="TalosCNINotInitialized", node="w2"}', value: 1}

  - name: Old nodes that lose their CNI fire at once
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x30'}
      - {series: 'talos_health_node_info{node="cp1", role="controlplane"}', values: '1x30'}
      - {series: 'talos_health_node_ready{node="cp1"}', values: '1x30'}
      - {series: 'talos_health_node_info{node="w1", role="worker"}', values: '1x30'}
      - {series: 'talos_health_node_ready{node="w1"}', values: '1x9 0x3 1x16'}
      - {series: 'talos_health_cni_not_initialized{node="w1"}', values: '_x10 1x3 stale'}
      - {series: 'talos_health_node_info{node="w2", role="worker"}', values: '1x30'}
      - {series: 'talos_health_node_ready{node="w2"}', values: '1x9 0x3 1x16'}
      - {series: 'talos_health_cni_not_initialized{node="w2"}', values: '_x10 1x3 stale'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="w1", cause="cni_not_initialized"}', values: '_x11 1x2 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TalosSandboxesFailingOnMostNodes"}', value: 1}
