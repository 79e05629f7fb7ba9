# Static pods and their mirrors. Needs shared.yml.
groups:
  - name: talos-health.static-pods
    interval: 15s
    rules:
      # This group's alerts that the exporter cannot see now. Each group works that out for itself:
      # a result from another group could be one evaluation late, and an alert would end in the gap.
      # The sums are equal when every replica that is not blind has left the node unchecked.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"Talos.+", collector="mirror_pod"}
            and on (cluster, collector, alertstate) talos_health:hold_allowed
            unless on (cluster, collector) talos_health_collector_success == 1
          or ALERTS{alertname=~"Talos.+", collector="mirror_pod", alertstate="firing"}
            and on (cluster, collector, node) (
              sum by (cluster, collector, node) (talos_health_unchecked * ignoring (node) group_left () talos_health_collector_success)
                == on (cluster, collector) group_left () sum by (cluster, collector) (talos_health_collector_success)
            )
            unless on (cluster, collector, node) talos_health:unchecked:since < time() - 3600
        labels:
          rules: static-pods

      # Each node has its own wait: in a rolling upgrade, brief mismatches follow one another. A
      # refused kubelet tries again within 90 seconds.
      - alert: TalosMirrorPodMissing
        expr: |
          max by (cluster, node, object_namespace, static_pod) (talos_health_mirror_pod_mismatch) == 1
            unless on (cluster, node) (
              talos_health:mute
              unless on (cluster, node) ALERTS{alertname="TalosMirrorPodMissing", alertstate="firing"}
            )
            unless on (cluster, node, object_namespace, static_pod) (
              talos_health_static_pod_running == 0
              unless on (cluster, node, object_namespace, static_pod) ALERTS{alertname="TalosMirrorPodMissing", alertstate="firing"}
            )
          or max by (cluster, node, object_namespace, static_pod) (talos_health:held{alertname="TalosMirrorPodMissing"})
        for: 2m
        labels:
          severity: warning
          collector: mirror_pod
        annotations:
          summary: A static pod has no current mirror pod.
          description: |-
            Static pod {{ $labels.object_namespace }}/{{ $labels.static_pod }} on {{ $labels.node }} has no mirror pod in Kubernetes, or an outdated one.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem=~'mirror_pod_missing|mirror_pod_stale', node=%q, subject=%q})" $labels.cluster $labels.node $labels.static_pod | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: {{ with printf "talos_health_finding{cluster=%q, problem=~'mirror_pod_missing|mirror_pod_stale', node=%q, subject=%q, culprit=~'(LimitRange|ResourceQuota)(/[a-z0-9.-]+){2}'}" $labels.cluster $labels.node $labels.static_pod | query }}{{ . | first | label "culprit" | reReplaceAll "(.+)/(.+)/(.+)" "kubectl -n $2 describe $1 $3" }}{{ else }}talos-health-exporter check{{ end }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosMirrorPodMissing.md

      # Where the prediction has come true on one node, that alert stands for the others too.
      - alert: TalosMirrorPodAtRisk
        expr: |
          max by (cluster, object_namespace, static_pod) (talos_health_mirror_pod_at_risk) == 1
            unless on (cluster) (
              talos_health:mute{reason="cold_start"}
              unless on (cluster) ALERTS{alertname="TalosMirrorPodAtRisk", alertstate="firing"}
            )
            unless on (cluster, object_namespace, static_pod) (
              talos_health_mirror_pod_mismatch == 1
              unless on (cluster, object_namespace, static_pod) ALERTS{alertname="TalosMirrorPodAtRisk", alertstate="firing"}
            )
          or max by (cluster, object_namespace, static_pod) (talos_health:held{alertname="TalosMirrorPodAtRisk"})
        for: 2m
        labels:
          severity: warning
          collector: mirror_pod
        annotations:
          summary: A mirror pod would be refused if it were created again.
          description: |-
            The mirror of static pod {{ $labels.object_namespace }}/{{ $labels.static_pod }} would be refused at the next upgrade or change.
            {{- with printf "max by (cluster, node) (talos_health_mirror_pod_at_risk{cluster=%q, static_pod=%q} == 1)" $labels.cluster $labels.static_pod | query | sortByLabel "node" }}
            Nodes:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.node }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='mirror_pod_at_risk', subject=%q})" $labels.cluster $labels.static_pod | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: {{ with printf "talos_health_finding{cluster=%q, problem='mirror_pod_at_risk', subject=%q, culprit=~'(LimitRange|ResourceQuota)(/[a-z0-9.-]+){2}'}" $labels.cluster $labels.static_pod | query }}{{ . | first | label "culprit" | reReplaceAll "(.+)/(.+)/(.+)" "kubectl -n $2 describe $1 $3" }}{{ else }}talos-health-exporter check{{ end }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosMirrorPodAtRisk.md

      - alert: TalosMirrorPodOrphaned
        expr: |
          max by (cluster, node, object_namespace, static_pod) (talos_health_mirror_pod_orphaned)
            unless on (cluster, node) (
              talos_health:mute
              unless on (cluster, node) ALERTS{alertname="TalosMirrorPodOrphaned", alertstate="firing"}
            )
          or max by (cluster, node, object_namespace, static_pod) (talos_health:held{alertname="TalosMirrorPodOrphaned"})
        for: 15m
        labels:
          severity: warning
          collector: mirror_pod
        annotations:
          summary: A mirror pod has no static pod.
          description: |-
            Kubernetes shows {{ $labels.object_namespace }}/{{ $labels.static_pod }} on {{ $labels.node }}, which Talos does not run.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='mirror_pod_orphaned', node=%q, subject=%q})" $labels.cluster $labels.node $labels.static_pod | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} get staticpods
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosMirrorPodOrphaned.md

      - alert: TalosStaticPodNotRunning
        expr: |
          max by (cluster, node, object_namespace, static_pod) (talos_health_static_pod_running) == 0
            unless on (cluster, node) (
              (talos_health:mute or talos_health_etcd_member_healthy == 0 or talos_health_service_healthy{talos_service=~"kubelet|cri"} == 0)
              unless on (cluster, node) ALERTS{alertname="TalosStaticPodNotRunning", alertstate="firing"}
            )
          or max by (cluster, node, object_namespace, static_pod) (talos_health:held{alertname="TalosStaticPodNotRunning"})
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          collector: mirror_pod
        annotations:
          summary: A static pod is not running.
          description: |-
            Static pod {{ $labels.object_namespace }}/{{ $labels.static_pod }} on {{ $labels.node }} is not running, or not ready.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='static_pod_not_running', node=%q, subject=%q})" $labels.cluster $labels.node $labels.static_pod | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosStaticPodNotRunning.md
