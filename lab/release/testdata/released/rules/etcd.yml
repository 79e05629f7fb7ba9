# etcd, as Talos reports it. Needs shared.yml.
groups:
  - name: talos-health.etcd
    interval: 15s
    rules:
      # This group's alerts that the exporter cannot see now. Each group works that out for itself:
      # a result from another group could be one evaluation late, and an alert would end in the gap.
      # The sums are equal when every replica that is not blind has left the node unchecked.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"Talos.+", collector="etcd"}
            and on (cluster, collector, alertstate) talos_health:hold_allowed
            unless on (cluster, collector) talos_health_collector_success == 1
          or ALERTS{alertname=~"Talos.+", collector="etcd", alertstate="firing"}
            and on (cluster, collector, node) (
              sum by (cluster, collector, node) (talos_health_unchecked * ignoring (node) group_left () talos_health_collector_success)
                == on (cluster, collector) group_left () sum by (cluster, collector) (talos_health_collector_success)
            )
            unless on (cluster, collector, node) talos_health:unchecked:since < time() - 3600
        labels:
          rules: etcd

      # The gauge is also absent when too few members answer to tell, which is no recovery either.
      - alert: TalosEtcdQuorumLost
        expr: |
          (
            max by (cluster) (talos_health_etcd_has_quorum) == 0
              unless on (cluster) (
                talos_health:mute{reason="cold_start"}
                unless on (cluster) ALERTS{alertname="TalosEtcdQuorumLost", alertstate="firing"}
              )
            or max by (cluster) (talos_health:held{alertname="TalosEtcdQuorumLost"})
            or max by (cluster) (ALERTS{alertname="TalosEtcdQuorumLost", alertstate="firing"})
              and on (cluster) present_over_time(talos_health_etcd_has_quorum[1h])
          )
          unless on (cluster) talos_health_etcd_has_quorum == 1
        for: 3m
        labels:
          severity: critical
          collector: etcd
        annotations:
          summary: etcd has lost quorum.
          description: |-
            etcd has no leader, so nothing in the cluster can change.
            {{- with printf "max by (cluster, node) (talos_health_etcd_member_healthy{cluster=%q, node!=''} == 0)" $labels.cluster | query | sortByLabel "node" }}
            Unhealthy members:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.node }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='etcd_quorum_lost'})" $labels.cluster | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%[1]q, address!=''} and on (cluster, node) talos_health_etcd_member_healthy{cluster=%[1]q} == 0 and on (cluster, node) talos_health_apid_up{cluster=%[1]q} == 1" $labels.cluster | query }}{{ . | sortByLabel "node" | first | label "address" }}{{ else }}CONTROL_PLANE{{ end }} service etcd
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdQuorumLost.md

      # No maintenance raises an alarm or clears one.
      - alert: TalosEtcdAlarm
        expr: |
          max by (cluster, alarm) (talos_health_etcd_member_alarm) == 1
          or max by (cluster, alarm) (talos_health:held{alertname="TalosEtcdAlarm"})
        for: 1m
        labels:
          severity: critical
          collector: etcd
        annotations:
          summary: etcd has raised an alarm and refuses writes.
          description: |-
            etcd has raised {{ $labels.alarm }}, so nothing in the cluster can change.
            {{- with printf "max by (cluster, node) (talos_health_etcd_member_alarm{cluster=%q, alarm=%q, node!=''} == 1)" $labels.cluster $labels.alarm | query | sortByLabel "node" }}
            Members:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.node }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='etcd_alarm'})" $labels.cluster | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, role='controlplane', address!=''}" $labels.cluster | query }}{{ . | sortByLabel "node" | first | label "address" }}{{ else }}CONTROL_PLANE{{ end }} etcd status
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdAlarm.md

      # By node alone, since a member ID can become known late.
      - alert: TalosEtcdMemberUnhealthy
        expr: |
          max by (cluster, node) (talos_health_etcd_member_healthy{node!=""}) == 0
            unless on (cluster, node) (
              (
                talos_health:mute{reason=~"maintenance|cold_start|node_down|etcd_outage"}
                or talos_health_machine_time_synced == 0
                or talos_health_etcd_member_learner == 1
                or talos_health_etcd_node_without_member
              )
              unless on (cluster, node) ALERTS{alertname="TalosEtcdMemberUnhealthy", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosEtcdMemberUnhealthy"})
        for: 5m
        labels:
          severity: warning
          collector: etcd
        annotations:
          summary: An etcd member is unhealthy.
          description: |-
            The etcd member on {{ $labels.node }} is unhealthy.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='etcd_member_unhealthy', node=%q})" $labels.cluster $labels.node | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} service etcd
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdMemberUnhealthy.md

      - alert: TalosEtcdMemberWithoutNode
        expr: |
          max by (cluster, member_id) (talos_health_etcd_member_without_node)
            unless on (cluster) (
              talos_health:mute{reason=~"cold_start|etcd_outage"}
              unless on (cluster) ALERTS{alertname="TalosEtcdMemberWithoutNode", alertstate="firing"}
            )
          or max by (cluster, member_id) (talos_health:held{alertname="TalosEtcdMemberWithoutNode"})
        for: 15m
        labels:
          severity: warning
          collector: etcd
        annotations:
          summary: An etcd member belongs to no node.
          description: |-
            etcd member {{ $labels.member_id }} belongs to no control-plane node, and still counts towards quorum.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='etcd_member_without_node', subject=%q})" $labels.cluster $labels.member_id | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%[1]q, address!=''} and on (cluster, node) talos_health_etcd_member_healthy{cluster=%[1]q} == 1" $labels.cluster | query }}{{ . | sortByLabel "node" | first | label "address" }}{{ else }}CONTROL_PLANE{{ end }} etcd members
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdMemberWithoutNode.md

      # A dead member keeps new ones from joining, and has its own alert.
      - alert: TalosEtcdNodeWithoutMember
        expr: |
          max by (cluster, node) (talos_health_etcd_node_without_member)
            unless on (cluster, node) (
              (
                talos_health:mute{reason=~"maintenance|cold_start|node_down|etcd_outage"}
                or talos_health_machine_time_synced == 0
                or talos_health:scope and on (cluster) talos_health_etcd_member_without_node
              )
              unless on (cluster, node) ALERTS{alertname="TalosEtcdNodeWithoutMember", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosEtcdNodeWithoutMember"})
        for: 10m
        labels:
          severity: warning
          collector: etcd
        annotations:
          summary: A control-plane node is not in etcd.
          description: |-
            Control-plane node {{ $labels.node }} has no etcd member.
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} service etcd
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdNodeWithoutMember.md

      - alert: TalosEtcdMembersDiffer
        expr: |
          max by (cluster) (talos_health_etcd_members_consistent) == 0
            unless on (cluster) (
              talos_health:mute{reason="cold_start"}
              unless on (cluster) ALERTS{alertname="TalosEtcdMembersDiffer", alertstate="firing"}
            )
          or max by (cluster) (talos_health:held{alertname="TalosEtcdMembersDiffer"})
        for: 10m
        labels:
          severity: warning
          collector: etcd
        annotations:
          summary: Nodes disagree about etcd's members.
          description: |-
            Control-plane nodes list different etcd members, so there may be two clusters.
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdMembersDiffer.md

      - alert: TalosEtcdLearnerStuck
        expr: |
          max by (cluster, node) (talos_health_etcd_member_learner{node!=""}) == 1
            unless on (cluster, node) (
              talos_health:mute{reason=~"maintenance|cold_start|node_down|etcd_outage"}
              unless on (cluster, node) ALERTS{alertname="TalosEtcdLearnerStuck", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosEtcdLearnerStuck"})
        for: 10m
        labels:
          severity: warning
          collector: etcd
        annotations:
          summary: An etcd member is still a learner.
          description: |-
            The etcd member on {{ $labels.node }} has not been promoted, and keeps others from joining.
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} etcd status
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdLearnerStuck.md

      - alert: TalosEtcdMemberLagging
        expr: |
          max by (cluster, node) (talos_health_etcd_member_raft_lag_entries{node!=""})
            > on (cluster) group_left () max by (cluster) (talos_health_etcd_raft_lag_threshold_entries)
            unless on (cluster, node) (
              (
                talos_health:mute{reason=~"maintenance|cold_start|node_down|etcd_outage"}
                or talos_health_etcd_member_healthy == 0
                or talos_health_etcd_member_learner == 1
              )
              unless on (cluster, node) ALERTS{alertname="TalosEtcdMemberLagging", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosEtcdMemberLagging"})
        for: 10m
        labels:
          severity: warning
          collector: etcd
        annotations:
          summary: An etcd member is falling behind.
          description: |-
            The etcd member on {{ $labels.node }} stays far behind the others.
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} etcd status
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdMemberLagging.md

      - alert: TalosEtcdSpaceLow
        expr: |
          max by (cluster) (talos_health_etcd_db_size_bytes / (talos_health_etcd_db_quota_bytes > 0))
            >= max by (cluster) (talos_health_etcd_space_threshold_ratio)
            unless on (cluster) (
              talos_health:mute{reason="etcd_outage"}
              unless on (cluster) ALERTS{alertname="TalosEtcdSpaceLow", alertstate="firing"}
            )
          or max by (cluster) (talos_health:held{alertname="TalosEtcdSpaceLow"})
        for: 10m
        labels:
          severity: warning
          collector: etcd
        annotations:
          summary: etcd is close to its quota.
          description: |-
            etcd's database takes most of its quota.
            {{- with printf "max by (cluster, node) (talos_health_finding{cluster=%q, problem='etcd_space_low', node!=''})" $labels.cluster | query | sortByLabel "node" }}
            Members:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.node }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='etcd_space_low'})" $labels.cluster | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, role='controlplane', address!=''}" $labels.cluster | query }}{{ . | sortByLabel "node" | first | label "address" }}{{ else }}CONTROL_PLANE{{ end }} etcd status
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdSpaceLow.md
