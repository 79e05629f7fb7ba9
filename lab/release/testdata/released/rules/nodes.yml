# Nodes that are down, missing or never back from maintenance. Needs shared.yml.
groups:
  - name: talos-health.nodes
    interval: 15s
    rules:
      # This group's alerts that the exporter cannot see now. Each group works that out for itself:
      # a result from another group could be one evaluation late, and an alert would end in the gap.
      # The sums are equal when every replica that is not blind has left the node unchecked.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"Talos.+", collector=~"apid|node"}
            and on (cluster, collector, alertstate) talos_health:hold_allowed
            unless on (cluster, collector) talos_health_collector_success == 1
          or ALERTS{alertname=~"Talos.+", collector=~"apid|node", alertstate="firing"}
            and on (cluster, collector, node) (
              sum by (cluster, collector, node) (talos_health_unchecked * ignoring (node) group_left () talos_health_collector_success)
                == on (cluster, collector) group_left () sum by (cluster, collector) (talos_health_collector_success)
            )
            unless on (cluster, collector, node) talos_health:unchecked:since < time() - 3600
        labels:
          rules: nodes

      # Maintenance mutes this for 20 minutes, which with the wait makes 30. The wait alone covers a
      # reboot that came unannounced. When Kubernetes goes out of sight, a node known to have lost
      # only apid is not called down.
      - alert: TalosNodeDown
        expr: |
          max by (cluster, node) (talos_health_apid_up) == 0
            unless on (cluster, node) talos_health_node_ready == 1
            unless on (cluster, node) (ALERTS{alertname="TalosApidDown", alertstate="firing"} unless on (cluster, node) talos_health_node_ready == 0)
            unless on (cluster, node) (
              (talos_health:mute{reason="maintenance"} > time() - 1200 or talos_health:mute{reason="cold_start"})
              unless on (cluster, node) ALERTS{alertname="TalosNodeDown", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosNodeDown"})
        for: 10m
        labels:
          severity: warning
          collector: apid
        annotations:
          summary: A node is down.
          description: |-
            Nothing answers on {{ $labels.node }}: it is off or cut off.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='apid_down', node=%q})" $labels.cluster $labels.node | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl describe node {{ $labels.node }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosNodeDown.md

      - alert: TalosApidDown
        expr: |
          max by (cluster, node) (talos_health_apid_up) == 0
            unless on (cluster, node) (
              talos_health:mute{reason=~"maintenance|cold_start|node_down"}
              unless on (cluster, node) ALERTS{alertname="TalosApidDown", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosApidDown"})
        for: 5m
        labels:
          severity: warning
          collector: apid
        annotations:
          summary: A node's Talos API does not answer.
          description: |-
            The Talos API of {{ $labels.node }} does not answer, although Kubernetes has the node as Ready.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='apid_down', node=%q})" $labels.cluster $labels.node | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: {{ $address := $labels.node }}{{ range printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ $address = .Labels.address }}{{ end }}talosctl -e {{ $address }} -n {{ $address }} version
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosApidDown.md

      - alert: TalosNodeNotReady
        expr: |
          max by (cluster, node) (talos_health_node_ready) == 0
            unless on (cluster, node) (
              (
                talos_health:mute{reason=~"maintenance|cold_start|etcd_outage|api_outage"}
                or talos_health_apid_up == 0
                or ALERTS{alertname="TalosNodeDown"}
                or talos_health_cni_not_initialized
                or talos_health_machine_time_synced == 0
                or talos_health_service_healthy{talos_service=~"kubelet|cri"} == 0
              )
              unless on (cluster, node) ALERTS{alertname="TalosNodeNotReady", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosNodeNotReady"})
            unless on (cluster, node) talos_health_node_ready == 1
        for: 10m
        labels:
          severity: warning
          collector: node
        annotations:
          summary: A node is not Ready.
          description: |-
            Node {{ $labels.node }} is not Ready.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='node_not_ready', node=%q})" $labels.cluster $labels.node | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl describe node {{ $labels.node }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosNodeNotReady.md

      - alert: TalosNodeUnregistered
        expr: |
          max by (cluster, node) (talos_health_node_unregistered)
            unless on (cluster, node) (
              (talos_health:mute or talos_health_machine_time_synced == 0 or talos_health_service_healthy{talos_service=~"kubelet|cri"} == 0)
              unless on (cluster, node) ALERTS{alertname="TalosNodeUnregistered", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosNodeUnregistered"})
        for: 15m
        labels:
          severity: warning
          collector: node
        annotations:
          summary: A Talos node is not in Kubernetes.
          description: |-
            Talos runs on {{ $labels.node }}, and Kubernetes has no such Node.
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} logs kubelet --tail 100
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosNodeUnregistered.md

      - alert: TalosNodeMaintenanceStuck
        expr: |
          max by (cluster, node) (
            talos_health_node_maintenance_start_timestamp_seconds
            and on (cluster, node) talos_health:maintenance:since < time() - 1800
          )
            unless on (cluster, node) (
              (talos_health:mute{reason="node_down"} or talos_health_machine_time_synced == 0 or talos_health_etcd_member_healthy == 0)
              unless on (cluster, node) ALERTS{alertname="TalosNodeMaintenanceStuck", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosNodeMaintenanceStuck"})
        for: 1m
        labels:
          severity: warning
          collector: node
        annotations:
          summary: A node has been in maintenance for over 30 minutes.
          description: |-
            Node {{ $labels.node }} has been in maintenance for over 30 minutes, so its alerts are no longer muted.
            {{- with printf "max by (cluster, reason) (talos_health_node_maintenance_start_timestamp_seconds{cluster=%q, node=%q})" $labels.cluster $labels.node | query | sortByLabel "reason" }}
            Cause:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.reason }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            Next: kubectl describe node {{ $labels.node }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosNodeMaintenanceStuck.md

      - alert: TalosKubeletCSRPending
        expr: |
          max by (cluster, node) (talos_health_kubelet_csr_pending)
            unless on (cluster, node) (
              talos_health:mute
              unless on (cluster, node) ALERTS{alertname="TalosKubeletCSRPending", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosKubeletCSRPending"})
        for: 10m
        labels:
          severity: warning
          collector: node
        annotations:
          summary: A kubelet's serving certificate is not approved.
          description: |-
            Nothing approves the request of {{ $labels.node }} for a serving certificate.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='kubelet_csr_pending', node=%q})" $labels.cluster $labels.node | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosKubeletCSRPending.md

      # etcd's own alerts stand for its service.
      - alert: TalosServiceUnhealthy
        expr: |
          max by (cluster, node, talos_service) (
            talos_health_service_healthy
            unless on (cluster, node, talos_service) label_replace(talos_health_etcd_member_healthy == 0 or talos_health_etcd_node_without_member, "talos_service", "etcd", "", "")
          ) == 0
            unless on (cluster, node) (
              (talos_health:mute{reason=~"maintenance|cold_start|node_down"} or talos_health_machine_time_synced == 0)
              unless on (cluster, node) ALERTS{alertname="TalosServiceUnhealthy", alertstate="firing"}
            )
          or max by (cluster, node, talos_service) (talos_health:held{alertname="TalosServiceUnhealthy"})
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          collector: apid
        annotations:
          summary: A Talos service is unhealthy.
          description: |-
            Service {{ $labels.talos_service }} on {{ $labels.node }} is not running, or fails its health check.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='service_unhealthy', node=%q, subject=%q})" $labels.cluster $labels.node $labels.talos_service | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} service {{ $labels.talos_service | reReplaceAll "[^A-Za-z0-9_.:/-]" "_" }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosServiceUnhealthy.md
