# Going blind is no recovery, for up to an hour.
rule_files: [../rules/*.yml]
evaluation_interval: 1m
# The worst order: alerts see the shared rules one evaluation late.
group_eval_order: [talos-health.etcd, talos-health.shared]
tests:
  - name: Quorum is lost, and then the certificate expires
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x81'}
      - {series: 'talos_health_collector_success{collector="etcd"}', values: '1x19 0x61'}
      - {series: 'talos_health_collector_success{collector="apid"}', values: '1x19 0x61'}
      - {series: 'talos_health_collector_success{collector="rbac"}', values: '0x81'}
      - {series: 'talos_health_collector_success{collector="apiserver"}', values: '1x81'}
      - {series: 'talos_health_collector_success{collector="credential"}', values: '1x81'}
      - {series: 'talos_health_unchecked{collector="etcd"}', values: '_x20 1x61'}
      - {series: 'talos_health_etcd_has_quorum', values: '0x19 stale'}
      - {series: 'talos_health_apiserver_up{node="cp1", address="192.0.2.11:6443"}', values: '1x81'}
      - {series: 'talos_health_apiserver_ready{node="cp1", address="192.0.2.11:6443"}', values: '0x81'}
      - {series: 'talos_health_credential_expiry_timestamp_seconds{credential="talos"}', values: '1200x81'}
      - {series: 'talos_health_certificate_expiry_threshold_seconds', values: '1209600x81'}
      - {series: 'talos_health_credential_issued_timestamp_seconds{credential="talos"}', values: '-20400+0x81'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="TalosEtcdQuorumLost"}', value: 1}
          - {labels: '{alertname="TalosHealthCredentialExpiring"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 78m
        exp_samples:
          - {labels: '{alertname="TalosEtcdQuorumLost"}', value: 1}
          - {labels: '{alertname="TalosHealthCredentialExpiring"}', value: 1}
          - {labels: '{alertname="TalosHealthCollectorBlind"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 81m
        exp_samples:
          - {labels: '{alertname="TalosHealthCredentialExpiring"}', value: 1}
          - {labels: '{alertname="TalosHealthCollectorBlind"}', value: 1}

  - name: Quorum stays lost while too few members answer to tell
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x15'}
      - {series: 'talos_health_collector_success{collector="etcd"}', values: '1x15'}
      - {series: 'talos_health_etcd_has_quorum', values: '0x4 stale _x9 1'}
      - {series: 'talos_health_unchecked{collector="etcd"}', values: '_x5 1x9 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="TalosEtcdQuorumLost"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []

  - name: An alert is held while its node is unchecked, and no other is
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x70'}
      - {series: 'talos_health_collector_success{collector="apid"}', values: '1x70'}
      - {series: 'talos_health_service_healthy{node="w1", talos_service="ext-backup"}', values: '0x6 stale'}
      - {series: 'talos_health_service_healthy{node="w2", talos_service="ext-backup"}', values: '0x6 1x63'}
      - {series: 'talos_health_unchecked{collector="apid", node="w1"}', values: '_x7 1x63'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TalosServiceUnhealthy", node="w1"}', value: 1}
          - {labels: '{alertname="TalosServiceUnhealthy", node="w2"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 66m
        exp_samples:
          - {labels: '{alertname="TalosServiceUnhealthy", node="w1"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: []

  - name: Blindness does not bring back an alert that had resolved
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x10'}
      - {series: 'talos_health_collector_success{collector="cni"}', values: '1x6 0x3'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="w1", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '2x3 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="TalosSandboxFailing", node="w1"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: A node that is removed is not held
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x12'}
      - {series: 'talos_health_collector_success{collector="apid"}', values: '1x12'}
      - {series: 'talos_health_apid_up{node="w2"}', values: '0x11 stale'}
      - {series: 'talos_health_unchecked{collector="apid", node="w2"}', values: '1x11 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="TalosNodeDown", node="w2"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: []

  - name: A node that lost only apid is not called down when Kubernetes goes out of sight
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x20'}
      - {series: 'talos_health_collector_success{collector="apid"}', values: '1x20'}
      - {series: 'talos_health_apid_up{node="w2"}', values: '0x20'}
      - {series: 'talos_health_node_ready{node="w2"}', values: '1x6 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (present_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TalosApidDown", node="w2"}', value: 1}

  - name: A cordon does not resolve an alert, and a recovery during it does
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x10'}
      - {series: 'talos_health_collector_success{collector="cni"}', values: '1x10'}
      - {series: 'talos_health_cni_sandbox_failing_pods{node="w1", plugin="flannel", cause="flannel_subnet_env_missing"}', values: '2x7 stale'}
      - {series: 'talos_health_node_maintenance_start_timestamp_seconds{node="w1", reason="cordoned"}', values: '_x4 240x6'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="TalosSandboxFailing", node="w1"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: []

  - name: Slow writes are held while a restarted exporter takes its first samples
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x14'}
      - {series: 'talos_health_collector_success{collector="apiserver"}', values: '1x14'}
      - {series: 'process_start_time_seconds', values: '-3600+0x6 400x7'}
      - {series: 'talos_health_apiserver_etcd_slow{node="cp1", address="192.0.2.11:6443"}', values: '1x6 stale 0x1 1x3 0'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="TalosEtcdSlow"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="TalosEtcdSlow"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="TalosEtcdSlow"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []

  - name: A blind replica holds nothing that another sees fixed
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info{instance="a"}', values: '1x8'}
      - {series: 'talos_health_collector_success{instance="a", collector="etcd"}', values: '1x8'}
      - {series: 'talos_health_collector_success{instance="b", collector="etcd"}', values: '0x8'}
      - {series: 'talos_health_unchecked{instance="b", collector="etcd"}', values: '1x8'}
      - {series: 'talos_health_etcd_member_alarm{instance="a", node="cp1", member_id="b1", alarm="NOSPACE"}', values: '1x3 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="TalosEtcdAlarm"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: []

  - name: An alert is held only while every replica leaves its node unchecked
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info{instance="a"}', values: '1x14'}
      - {series: 'talos_health_collector_success{instance="a", collector="apid"}', values: '1x14'}
      - {series: 'talos_health_collector_success{instance="b", collector="apid"}', values: '1x14'}
      - {series: 'talos_health_service_healthy{instance="a", node="w1", talos_service="kubelet"}', values: '0x6 stale _x3 1x3'}
      - {series: 'talos_health_service_healthy{instance="b", node="w1", talos_service="kubelet"}', values: '0x6 stale'}
      - {series: 'talos_health_unchecked{instance="a", collector="apid", node="w1"}', values: '_x7 1x3 stale'}
      - {series: 'talos_health_unchecked{instance="b", collector="apid", node="w1"}', values: '_x7 1x7'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TalosServiceUnhealthy", node="w1"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []

  - name: A dead endpoint stays firing for an hour once it is skipped
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x70'}
      - {series: 'talos_health_collector_success{collector="apiserver"}', values: '1x70'}
      - {series: 'talos_health_cluster_endpoint_up{address="api.example.test:6443"}', values: '0x4 stale'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="TalosClusterEndpointDown"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: []

  - name: A dead endpoint resolves once the cluster has another
    interval: 1m
    input_series:
      - {series: 'talos_health_build_info', values: '1x6'}
      - {series: 'talos_health_collector_success{collector="apiserver"}', values: '1x6'}
      - {series: 'talos_health_cluster_endpoint_up{address="api.example.test:6443"}', values: '0x4 stale'}
      - {series: 'talos_health_cluster_endpoint_up{address="192.0.2.10:6443"}', values: '_x5 1x1'}
    promql_expr_test:
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="TalosClusterEndpointDown"}', value: 1}
      - expr: count by (cluster, alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: []
