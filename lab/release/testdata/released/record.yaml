# What version 0.1.0 promised. Nothing here is ever changed or removed.

collectors: [mirror_pod, cni, rbac, apid, etcd, node, machine, controller, addon, apiserver, webhook, apiservice, lease, credential, health]

metrics:
  talos_health_collector_success: {type: gauge, labels: [collector]}
  talos_health_unchecked: {type: gauge, labels: [collector, node]}
  talos_health_finding: {type: gauge, labels: [problem, severity, cause, node, subject, culprit, plugin]}
  talos_health_findings_omitted: {type: gauge, labels: []}
  talos_health_findings: {type: gauge, labels: [severity]}
  talos_health_source_fresh: {type: gauge, labels: [source, input]}
  talos_health_etcd_space_threshold_ratio: {type: gauge, labels: []}
  talos_health_etcd_raft_lag_threshold_entries: {type: gauge, labels: []}
  talos_health_certificate_expiry_threshold_seconds: {type: gauge, labels: []}
  talos_health_kubernetes_requests_total: {type: counter, labels: [verb, code]}
  talos_health_kubernetes_response_bytes_total: {type: counter, labels: []}
  talos_health_kubernetes_relists_total: {type: counter, labels: [input]}
  talos_health_talos_requests_total: {type: counter, labels: [method, code]}
  talos_health_talos_response_bytes_total: {type: counter, labels: []}
  talos_health_build_info: {type: gauge, labels: [version, revision, branch, goversion, goos, goarch, tags]}
  talos_health_mirror_pod_mismatch: {type: gauge, labels: [node, object_namespace, static_pod]}
  talos_health_mirror_pod_at_risk: {type: gauge, labels: [node, object_namespace, static_pod]}
  talos_health_mirror_pod_orphaned: {type: gauge, labels: [node, object_namespace, static_pod]}
  talos_health_static_pod_running: {type: gauge, labels: [node, object_namespace, static_pod]}
  talos_health_cni_sandbox_failing_pods: {type: gauge, labels: [node, plugin, cause]}
  talos_health_cni_sandbox_failures_total: {type: counter, labels: [node, plugin, cause]}
  talos_health_cni_not_initialized: {type: gauge, labels: [node]}
  talos_health_cni_agent_ready: {type: gauge, labels: [node, agent]}
  talos_health_rbac_object_missing: {type: gauge, labels: [kind, object_namespace, name]}
  talos_health_rbac_object_broken: {type: gauge, labels: [kind, object_namespace, name]}
  talos_health_rbac_object_harmless: {type: gauge, labels: [kind, object_namespace, name]}
  talos_health_apid_up: {type: gauge, labels: [node]}
  talos_health_talos_endpoint_up: {type: gauge, labels: [address]}
  talos_health_service_healthy: {type: gauge, labels: [node, talos_service]}
  talos_health_service_state: {type: gauge, labels: [node, talos_service, state]}
  talos_health_etcd_member_healthy: {type: gauge, labels: [node, member_id]}
  talos_health_etcd_member_leader: {type: gauge, labels: [node, member_id]}
  talos_health_etcd_member_learner: {type: gauge, labels: [node, member_id]}
  talos_health_etcd_member_raft_lag_entries: {type: gauge, labels: [node, member_id]}
  talos_health_etcd_member_alarm: {type: gauge, labels: [node, member_id, alarm]}
  talos_health_etcd_db_size_bytes: {type: gauge, labels: [node, member_id]}
  talos_health_etcd_db_in_use_bytes: {type: gauge, labels: [node, member_id]}
  talos_health_etcd_db_quota_bytes: {type: gauge, labels: [node, member_id]}
  talos_health_etcd_has_quorum: {type: gauge, labels: []}
  talos_health_etcd_failure_tolerance: {type: gauge, labels: []}
  talos_health_etcd_members_consistent: {type: gauge, labels: []}
  talos_health_etcd_member_without_node: {type: gauge, labels: [member_id, member_name]}
  talos_health_etcd_node_without_member: {type: gauge, labels: [node]}
  talos_health_node_info: {type: gauge, labels: [node, address, role, talos_version, kubelet_version]}
  talos_health_node_boot_info: {type: gauge, labels: [node, boot_id]}
  talos_health_node_ready: {type: gauge, labels: [node]}
  talos_health_node_unregistered: {type: gauge, labels: [node]}
  talos_health_node_maintenance_start_timestamp_seconds: {type: gauge, labels: [node, reason]}
  talos_health_kubelet_csr_pending: {type: gauge, labels: [node]}
  talos_health_version_skew: {type: gauge, labels: [component]}
  talos_health_machine_stage: {type: gauge, labels: [node, stage]}
  talos_health_machine_boot_timestamp_seconds: {type: gauge, labels: [node]}
  talos_health_machine_condition_unmet: {type: gauge, labels: [node, condition]}
  talos_health_machine_time_synced: {type: gauge, labels: [node]}
  talos_health_machine_diagnostic: {type: gauge, labels: [node, diagnostic]}
  talos_health_machine_undersized: {type: gauge, labels: [node, resource]}
  talos_health_controller_failing: {type: gauge, labels: [node, controller]}
  talos_health_manifest_not_applied: {type: gauge, labels: [node, manifest]}
  talos_health_addon_desired_pods: {type: gauge, labels: [addon]}
  talos_health_addon_ready_pods: {type: gauge, labels: [addon]}
  talos_health_addon_failing_pods: {type: gauge, labels: [addon]}
  talos_health_apiserver_up: {type: gauge, labels: [node, address]}
  talos_health_apiserver_ready: {type: gauge, labels: [node, address]}
  talos_health_apiserver_check_failing: {type: gauge, labels: [node, address, check]}
  talos_health_apiserver_certificate_expiry_timestamp_seconds: {type: gauge, labels: [node, address]}
  talos_health_cluster_endpoint_up: {type: gauge, labels: [address]}
  talos_health_cluster_endpoint_ready: {type: gauge, labels: [address]}
  talos_health_apiserver_etcd_writes_total: {type: counter, labels: [node, address]}
  talos_health_apiserver_etcd_slow_writes_total: {type: counter, labels: [node, address]}
  talos_health_apiserver_etcd_failed_writes_total: {type: counter, labels: [node, address]}
  talos_health_apiserver_etcd_slow: {type: gauge, labels: [node, address]}
  talos_health_apiserver_etcd_failing: {type: gauge, labels: [node, address]}
  talos_health_webhook_failing: {type: gauge, labels: [webhook, configuration, failure_policy]}
  talos_health_webhook_backend_ready: {type: gauge, labels: [webhook, configuration, failure_policy]}
  talos_health_webhook_failed_calls_total: {type: counter, labels: [webhook, mode, node, address]}
  talos_health_apiservice_available: {type: gauge, labels: [apiservice]}
  talos_health_lease_renewed: {type: gauge, labels: [object_namespace, lease]}
  talos_health_lease_flapping: {type: gauge, labels: [object_namespace, lease]}
  talos_health_lease_transitions_total: {type: counter, labels: [object_namespace, lease]}
  talos_health_credential_issued_timestamp_seconds: {type: gauge, labels: [credential]}
  talos_health_credential_expiry_timestamp_seconds: {type: gauge, labels: [credential]}
  talos_health_check_passing: {type: gauge, labels: [check]}
  talos_health_node_check_failing: {type: gauge, labels: [check, node]}

# Each flag is tried with each of its values and with its default, or else as a switch.
flags:
  --help: {short: -h}
  --version: {}
  --kubernetes: {default: "true", negates: true}
  --kubeconfig: {values: ["absent"]}
  --kube.context: {values: ["lab"]}
  --kube.server: {values: ["https://127.0.0.1:6443"]}
  --kube.cluster-endpoint: {values: ["127.0.0.1", "127.0.0.1:6443", "https://127.0.0.1:6443"]}
  --kube.timeout: {default: "5s"}
  --kube.probe-interval: {default: "10s"}
  --kube.metrics-interval: {default: "30s"}
  --talos: {default: "true", negates: true}
  --talosconfig: {values: ["absent"]}
  --talos.context: {values: ["lab"]}
  --talos.endpoints: {values: ["127.0.0.1,127.0.0.2"]}
  --talos.nodes: {values: ["127.0.0.1,127.0.0.2"]}
  --talos.interval: {default: "30s"}
  --talos.slow-interval: {default: "5m"}
  --talos.timeout: {default: "5s"}
  --talos.concurrency: {default: "32"}
  --output: {command: check, default: "text", values: ["json"], short: -o}
  --fail-on: {command: check, default: "warning", values: ["critical", "info"]}
  --wait: {command: check, values: ["500ms", "14d"]}
  --check.timeout: {command: check, default: "12s"}
  --config.file: {values: ["CONFIG"]}
  --config.check: {}
  --monitor.interval: {default: "2s"}
  --monitor.max-findings: {default: "200"}
  --web.systemd-socket: {}
  --web.listen-address: {default: ":10650"}
  --web.config.file: {values: [""]}
  --web.findings: {default: "loopback", values: ["all", "off"]}
  --web.timeout: {default: "20s"}
  --log.level: {default: "info", values: ["debug", "warn", "error"]}
  --log.format: {default: "logfmt", values: ["json"]}
  --collector.mirror_pod: {default: "true", negates: true}
  --collector.cni: {default: "true", negates: true}
  --collector.rbac: {default: "true", negates: true}
  --collector.apid: {default: "true", negates: true}
  --collector.etcd: {default: "true", negates: true}
  --collector.node: {default: "true", negates: true}
  --collector.machine: {default: "true", negates: true}
  --collector.controller: {default: "true", negates: true}
  --collector.addon: {default: "true", negates: true}
  --collector.apiserver: {default: "true", negates: true}
  --collector.webhook: {default: "true", negates: true}
  --collector.apiservice: {default: "true", negates: true}
  --collector.lease: {default: "true", negates: true}
  --collector.credential: {default: "true", negates: true}
  --collector.health: {default: "true", negates: true}

# The type of each route's content.
routes:
  /metrics: text/plain
  /: text/html
  /api/v1/findings: application/json
  /-/healthy: text/plain
  /-/ready: text/plain

exit_codes: {healthy: 0, finding: 1, unchecked: 2, bad_input: 2}

# The JSON types that each field of a report's lists may have.
json:
  findings:
    problem: [string]
    severity: [string]
    cause: [string]
    node: [string]
    subject: [string]
    culprit: [string]
    plugin: [string]
    count: [number]
    since: [string, "null"]
    evidence: [array]
    fix: [string]
  unchecked:
    collector: [string]
    node: [string]
    reason: [string]
    skipped: [boolean]

# The alerts and their labels are those of rules/.
recorded_series: ["talos_health:mute", "talos_health:held"]
mute_reasons: [maintenance, joining, cold_start, node_down, etcd_outage, api_outage]

problems:
  - etcd_quorum_lost
  - etcd_alarm
  - etcd_member_unhealthy
  - etcd_member_without_node
  - etcd_node_without_member
  - etcd_members_differ
  - etcd_learner
  - etcd_member_lagging
  - etcd_space_low
  - etcd_writes_failing
  - etcd_slow
  - apiserver_down
  - apiserver_not_ready
  - cluster_endpoint_down
  - webhook_failing
  - apiservice_unavailable
  - lease_not_renewed
  - lease_flapping
  - certificate_expiring
  - credential_expiring
  - apid_down
  - time_not_synced
  - service_unhealthy
  - node_not_ready
  - node_unregistered
  - machine_not_ready
  - diagnostic_raised
  - kubelet_csr_pending
  - node_in_maintenance
  - node_undersized
  - version_skew
  - static_pod_not_running
  - mirror_pod_missing
  - mirror_pod_stale
  - mirror_pod_orphaned
  - mirror_pod_at_risk
  - rbac_object_missing
  - rbac_rules_missing
  - rbac_subject_missing
  - rbac_role_ref_broken
  - cni_agent_down
  - sandbox_failing
  - addon_not_ready
  - manifest_not_applied
  - controller_failing

causes:
  - address_overlap
  - admission_webhook
  - already_exists
  - apid_unreachable
  - apiserver_unavailable
  - apiserver_unreachable
  - backend_down
  - bad_response
  - behind_manifest
  - booting
  - certificate_rejected
  - cni_agent_error
  - cni_agent_unreachable
  - cni_api_auth
  - cni_api_unreachable
  - cni_binary_missing
  - cni_config_invalid
  - cni_not_initialized
  - control_plane_behind
  - cordoned
  - crash_loop
  - data_growth
  - discovery_failed
  - etcd_check_failing
  - etcd_corrupt
  - etcd_no_space
  - flannel_subnet_env_missing
  - forbidden
  - forbidden_reference
  - fragmented
  - health_check_failing
  - holder_silent
  - host_network_setup
  - image_pull
  - ip_exhausted
  - kubelet_authz_unavailable
  - kubelet_serving_cert
  - kubelet_silent
  - kubelet_unauthorized
  - lease_unheld
  - limit_range
  - manifest_download_failed
  - manifest_invalid
  - members_down
  - modified
  - namespace_missing
  - network_unreachable
  - no_instance_ready
  - no_leader
  - no_space
  - node_down
  - node_replaced
  - not_bootstrapped
  - not_found
  - not_ready
  - not_rendered
  - not_running
  - other
  - pod_absent
  - pod_security
  - priority_class
  - rebooting
  - reinstalling
  - resolv_conf_missing
  - resource_quota
  - route_broken
  - runtime_create_failed
  - runtime_handler_missing
  - runtime_unresponsive
  - sandbox_image_pull
  - service_not_found
  - shutting_down
  - static_pod_invalid
  - timeout
  - tls_error
  - unknown
  - upgrading
