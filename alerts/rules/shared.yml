# What the alerts of the other files share: when an alert may not start, and how long one is kept
# while the exporter cannot see its fault. A series named :since reads its own last value, and so
# outlives a restart of the exporter.
groups:
  - name: talos-health.shared
    interval: 15s
    rules:
      # A firing alert is held for an hour after its collector last saw.
      - record: talos_health:hold_allowed
        expr: |
          max by (cluster, collector) (max_over_time(talos_health_collector_success[1h])) == 1
        labels:
          alertstate: firing

      # A pending alert keeps its wait through a restart of the exporter. It does not while the
      # exporter runs blind, or a passing fault would fire for having been the last thing seen.
      - record: talos_health:hold_allowed
        expr: |
          max by (cluster, collector) (max_over_time(talos_health_collector_success[2m])) == 1
            unless on (cluster, collector) (talos_health_collector_success == 0 and talos_health_collector_success offset 30s == 0)
        labels:
          alertstate: pending

      - record: talos_health:unchecked:since
        expr: |
          (talos_health:unchecked:since or group by (cluster, collector, node) (talos_health_unchecked) * time())
            and on (cluster, collector, node) present_over_time(talos_health_unchecked[2m])

      # Each node, and the cluster itself as a series with no node.
      - record: talos_health:scope
        expr: |
          group by (cluster, node) (talos_health_node_info or talos_health_apiserver_up or talos_health_collector_success)

      # Cordon, upgrade and boot count as one maintenance, with two more minutes for pods to settle.
      - record: talos_health:maintenance:since
        expr: |
          min by (cluster, node) (
            talos_health:maintenance:since or min_over_time(talos_health_node_maintenance_start_timestamp_seconds[2m])
          )
            and on (cluster, node) present_over_time(talos_health_node_maintenance_start_timestamp_seconds[2m])

      - record: talos_health:mute
        expr: |
          talos_health:maintenance:since > time() - 1800
        labels:
          reason: maintenance

      # A node that is new to the cluster has no CNI until it has pulled its agent.
      - record: talos_health:mute
        expr: |
          max by (cluster, node) (talos_health_cni_not_initialized)
            and on (cluster) talos_health_node_ready offset 5m
            unless on (cluster, node) present_over_time(talos_health_node_ready[30m] offset 5m)
        labels:
          reason: joining

      # With nothing answering on any control-plane node, an outage looks the same as a cold start.
      - record: talos_health:unreachable
        expr: |
          max by (cluster) (talos_health_apiserver_up) == 0
            unless on (cluster) (talos_health_apid_up == 1 and on (cluster, node) talos_health_node_info{role="controlplane"})

      # Without Talos, a boot shows as a new ID. This is for a Prometheus that was down with the rest.
      - record: talos_health:rebooted
        expr: |
          max by (cluster, node) (
            talos_health_node_boot_info
              and on (cluster, node) present_over_time(talos_health_node_boot_info[1d] offset 10m)
              unless on (cluster, node, boot_id) present_over_time(talos_health_node_boot_info[1d] offset 10m)
          )
          unless on (cluster, node) talos_health_machine_boot_timestamp_seconds

      # Half or more of the control plane booted or began to go down in the last ten minutes, or all
      # of it became unreachable in that time.
      - record: talos_health:starting
        expr: |
          count by (cluster) (
            (
              max by (cluster, node) (
                talos_health_machine_boot_timestamp_seconds or talos_health_node_maintenance_start_timestamp_seconds{reason!="cordoned"}
              ) > time() - 600
              or talos_health:rebooted
            )
            and on (cluster, node) talos_health_node_info{role="controlplane"}
          ) * 2 >= count by (cluster) (group by (cluster, node) (talos_health_node_info{role="controlplane"}))
          or (present_over_time(talos_health:unreachable[10m]) unless talos_health:unreachable offset 10m)

      - record: talos_health:starting:since
        expr: |
          (talos_health:starting:since or group by (cluster) (talos_health:starting) * time())
            and present_over_time(talos_health:starting[2m])

      # The limit is for a control plane that boots over and over.
      - record: talos_health:mute
        expr: |
          talos_health:scope
            and on (cluster) talos_health:starting
            and on (cluster) talos_health:starting:since > time() - 1800
        labels:
          reason: cold_start

      # Without Talos, NotReady is the only sign that a node is down, and of its reboot.
      - record: talos_health:mute
        expr: |
          max by (cluster, node) (talos_health_apid_up) == 0
            unless on (cluster, node) talos_health_node_ready == 1
          or min by (cluster, node) (min_over_time(talos_health_node_ready[2m])) == 0
            unless on (cluster, node) (talos_health_apid_up or present_over_time(talos_health_cni_not_initialized[2m]))
        labels:
          reason: node_down

      - record: talos_health:mute
        expr: |
          talos_health:scope and on (cluster) (
            talos_health_etcd_has_quorum == 0
            or talos_health_etcd_member_alarm == 1
            or ALERTS{alertname=~"TalosEtcdQuorumLost|TalosEtcdAlarm", alertstate="firing"}
          )
        labels:
          reason: etcd_outage

      - record: talos_health:mute
        expr: |
          talos_health:scope
            and on (cluster) talos_health_apiserver_up
            unless on (cluster) (talos_health_apiserver_up == 1 unless talos_health_apiserver_ready == 0)
            unless on (cluster) talos_health_cluster_endpoint_ready == 1
        labels:
          reason: api_outage
