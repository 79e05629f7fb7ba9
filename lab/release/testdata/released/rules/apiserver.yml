# API servers, their way to etcd, and the endpoint in front of them. Needs shared.yml.
groups:
  - name: talos-health.apiserver
    interval: 15s
    rules:
      # This group's alerts that the exporter cannot see now. Each group works that out for itself:
      # a result from another group could be one evaluation late, and an alert would end in the gap.
      # The sums are equal when every replica that is not blind has left the node unchecked.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"Talos.+", collector="apiserver"}
            and on (cluster, collector, alertstate) talos_health:hold_allowed
            unless on (cluster, collector) talos_health_collector_success == 1
          or ALERTS{alertname=~"Talos.+", collector="apiserver", alertstate="firing"}
            and on (cluster, collector, node) (
              sum by (cluster, collector, node) (talos_health_unchecked * ignoring (node) group_left () talos_health_collector_success)
                == on (cluster, collector) group_left () sum by (cluster, collector) (talos_health_collector_success)
            )
            unless on (cluster, collector, node) talos_health:unchecked:since < time() - 3600
        labels:
          rules: apiserver

      # These gauges compare samples, so an exporter that has restarted needs minutes to see their
      # faults again.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"TalosEtcdWritesFailing|TalosEtcdSlow", alertstate="firing"} and ignoring (alertstate) (
            ALERTS_FOR_STATE{alertname=~"TalosEtcdWritesFailing|TalosEtcdSlow"} < on (cluster) group_left ()
              (min by (cluster) (process_start_time_seconds and on (cluster, job, instance) talos_health_build_info) > time() - 300)
          )
        labels:
          rules: apiserver-restart

      - alert: TalosAPIServerNoneReady
        expr: |
          (
            max by (cluster) (talos_health_apiserver_up)
              unless on (cluster) (
                talos_health:mute{reason=~"cold_start|etcd_outage"}
                unless on (cluster) ALERTS{alertname="TalosAPIServerNoneReady", alertstate="firing"}
              )
            or max by (cluster) (talos_health:held{alertname="TalosAPIServerNoneReady"})
          )
          unless on (cluster) (talos_health_apiserver_up == 1 unless talos_health_apiserver_ready == 0)
          unless on (cluster) talos_health_cluster_endpoint_ready == 1
        for: 3m
        labels:
          severity: critical
          collector: apiserver
        annotations:
          summary: No API server is ready.
          description: |-
            No API server is ready, so nothing in the cluster can be read or changed.
            {{- with printf "max by (cluster, address) (talos_health_apiserver_up{cluster=%q})" $labels.cluster | query | sortByLabel "address" }}
            Addresses:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.address }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem=~'apiserver_down|apiserver_not_ready'})" $labels.cluster | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosAPIServerNoneReady.md

      # One alert for both, since a crashing server goes from one to the other.
      - alert: TalosAPIServerUnhealthy
        expr: |
          max by (cluster, node, address) (talos_health_apiserver_ready or talos_health_apiserver_up) == 0
            unless on (cluster, node) (
              (
                talos_health:mute
                or talos_health_etcd_member_healthy == 0
                or talos_health_static_pod_running{static_pod="kube-apiserver"} == 0
                or talos_health_service_healthy{talos_service=~"kubelet|cri"} == 0
              )
              unless on (cluster, node) ALERTS{alertname="TalosAPIServerUnhealthy", alertstate="firing"}
            )
          or max by (cluster, node, address) (talos_health:held{alertname="TalosAPIServerUnhealthy"})
        for: 5m
        labels:
          severity: warning
          collector: apiserver
        annotations:
          summary: An API server is down or not ready.
          description: |-
            The API server at {{ $labels.address }}{{ with $labels.node }} on {{ . }}{{ end }} is down or not ready.
            {{- with printf "max by (cluster, check) (talos_health_apiserver_check_failing{cluster=%q, address=%q})" $labels.cluster $labels.address | query | sortByLabel "check" }}
            Failing checks:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.check }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem=~'apiserver_down|apiserver_not_ready', subject=%q})" $labels.cluster $labels.address | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosAPIServerUnhealthy.md

      # An exporter that restarts while the endpoint's name does not resolve skips it, which is no recovery.
      - alert: TalosClusterEndpointDown
        expr: |
          max by (cluster, address) (talos_health_cluster_endpoint_ready or talos_health_cluster_endpoint_up) == 0
            unless on (cluster) (
              talos_health:mute{node=""}
              unless on (cluster) ALERTS{alertname="TalosClusterEndpointDown", alertstate="firing"}
            )
          or max by (cluster, address) (talos_health:held{alertname="TalosClusterEndpointDown"})
          or max by (cluster, address) (ALERTS{alertname="TalosClusterEndpointDown", alertstate="firing"})
            and on (cluster, address) present_over_time(talos_health_cluster_endpoint_up[1h])
            unless on (cluster) talos_health_cluster_endpoint_up
        for: 3m
        labels:
          severity: critical
          collector: apiserver
        annotations:
          summary: The cluster's endpoint does not work.
          description: |-
            The VIP or load balancer at {{ $labels.address }} does not lead to a ready API server.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='cluster_endpoint_down'})" $labels.cluster | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: {{ with printf "talos_health_apiserver_ready{cluster=%q} == 1" $labels.cluster | query }}kubectl --server 'https://{{ . | sortByLabel "address" | first | label "address" }}' --tls-server-name kubernetes.default.svc get nodes{{ else }}talos-health-exporter check{{ end }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosClusterEndpointDown.md

      - alert: TalosEtcdWritesFailing
        expr: |
          max by (cluster) (
            talos_health_apiserver_etcd_failing == 1
            unless on (cluster, node) (
              (talos_health:mute or talos_health_etcd_member_healthy == 0)
              unless on (cluster) ALERTS{alertname="TalosEtcdWritesFailing", alertstate="firing"}
            )
          )
          or max by (cluster) (talos_health:held{alertname="TalosEtcdWritesFailing"})
        for: 5m
        labels:
          severity: warning
          collector: apiserver
        annotations:
          summary: Writes to etcd keep failing.
          description: |-
            API servers' writes to etcd keep failing.
            {{- with printf "max by (cluster, address) (talos_health_apiserver_etcd_failing{cluster=%q} == 1)" $labels.cluster | query | sortByLabel "address" }}
            API servers:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.address }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdWritesFailing.md

      - alert: TalosEtcdSlow
        expr: |
          max by (cluster) (
            talos_health_apiserver_etcd_slow == 1
            unless on (cluster, node) (
              (talos_health:mute or talos_health_etcd_member_healthy == 0 or talos_health_apiserver_etcd_failing == 1)
              unless on (cluster) ALERTS{alertname="TalosEtcdSlow", alertstate="firing"}
            )
          )
          or max by (cluster) (talos_health:held{alertname="TalosEtcdSlow"})
        for: 5m
        labels:
          severity: warning
          collector: apiserver
        annotations:
          summary: Writes to etcd are slow.
          description: |-
            API servers' writes to etcd keep being slow.
            {{- with printf "max by (cluster, address) (talos_health_apiserver_etcd_slow{cluster=%q} == 1)" $labels.cluster | query | sortByLabel "address" }}
            API servers:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.address }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosEtcdSlow.md

      # A proxy in front of the servers may have a short-lived certificate of its own, which is left
      # out.
      - alert: TalosAPIServerCertificateExpiring
        expr: |
          min by (cluster) (talos_health_apiserver_certificate_expiry_timestamp_seconds and talos_health_apiserver_up) - time()
            < min by (cluster) (talos_health_certificate_expiry_threshold_seconds)
          or max by (cluster) (talos_health:held{alertname="TalosAPIServerCertificateExpiring"})
        for: 15m
        labels:
          severity: warning
          collector: apiserver
        annotations:
          summary: An API server's certificate is about to expire.
          description: |-
            An API server's certificate is about to expire, or has.
            {{- with printf "max by (cluster, address) (talos_health_apiserver_certificate_expiry_timestamp_seconds{cluster=%[1]q} and talos_health_apiserver_up{cluster=%[1]q}) - time() < on (cluster) group_left () min by (cluster) (talos_health_certificate_expiry_threshold_seconds{cluster=%[1]q})" $labels.cluster | query | sortByLabel "address" }}
            Addresses:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.address }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosAPIServerCertificateExpiring.md
