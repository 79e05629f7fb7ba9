# The exporter itself. Needs shared.yml.
groups:
  - name: talos-health.exporter
    interval: 15s
    rules:
      # This group's alerts that the exporter cannot see now. Each group works that out for itself:
      # a result from another group could be one evaluation late, and an alert would end in the gap.
      # The sums are equal when every replica that is not blind has left the node unchecked.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"Talos.+", collector="credential"}
            and on (cluster, collector, alertstate) talos_health:hold_allowed
            unless on (cluster, collector) talos_health_collector_success == 1
          or ALERTS{alertname=~"Talos.+", collector="credential", alertstate="firing"}
            and on (cluster, collector, node) (
              sum by (cluster, collector, node) (talos_health_unchecked * ignoring (node) group_left () talos_health_collector_success)
                == on (cluster, collector) group_left () sum by (cluster, collector) (talos_health_collector_success)
            )
            unless on (cluster, collector, node) talos_health:unchecked:since < time() - 3600
        labels:
          rules: exporter

      # A cluster is remembered for a day. The wait outlasts a cold start, which an exporter in the
      # cluster shares.
      - alert: TalosHealthExporterAbsent
        expr: |
          group by (cluster) (present_over_time(talos_health_build_info[1d]))
            unless on (cluster) talos_health_build_info
          or absent_over_time(talos_health_build_info[1d])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The exporter is not being scraped.
          description: |-
            No replica of talos-health-exporter is being scraped, so none of its alerts can start.
            Next: kubectl get pods -A -o wide -l app.kubernetes.io/name=talos-health-exporter
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosHealthExporterAbsent.md

      # One lost API blinds many collectors, so this is one alert. With no API server ready, only
      # the loss of Talos is news. The range bridges a restart of the exporter.
      - alert: TalosHealthCollectorBlind
        expr: |
          max by (cluster) (
            max by (cluster, collector) (max_over_time(talos_health_collector_success[2m])) == 0
            unless on (cluster, collector) (
              (
                talos_health_collector_success{collector!="apid"} and on (cluster) talos_health:mute{reason="api_outage"}
                or talos_health_collector_success and on (cluster) talos_health:mute{reason="cold_start"}
              )
              unless on (cluster) ALERTS{alertname="TalosHealthCollectorBlind", alertstate="firing"}
            )
          )
          or max by (cluster) (ALERTS{alertname="TalosHealthCollectorBlind", alertstate="firing"})
            and on (cluster) present_over_time(talos_health_build_info[1h])
            unless on (cluster) talos_health_build_info
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The exporter cannot look at part of the cluster.
          description: |-
            No replica of talos-health-exporter can make some of its checks.
            {{- with printf "max by (cluster, collector) (talos_health_collector_success{cluster=%q} == 0)" $labels.cluster | query | sortByLabel "collector" }}
            Collectors:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.collector }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- with printf "max by (cluster, source) (talos_health_source_fresh{cluster=%q} == 0)" $labels.cluster | query | sortByLabel "source" }}
            Sources:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.source }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosHealthCollectorBlind.md

      # Within the threshold, and within the last eighth of its life: 45 minutes for the
      # six-hour certificate of a Talos ServiceAccount, which Talos renews with an hour left.
      - alert: TalosHealthCredentialExpiring
        expr: |
          min by (cluster, credential) (
            talos_health_credential_expiry_timestamp_seconds - time()
              < on (cluster) group_left () min by (cluster) (talos_health_certificate_expiry_threshold_seconds)
            unless (
              talos_health_credential_expiry_timestamp_seconds - time()
              > (talos_health_credential_expiry_timestamp_seconds - talos_health_credential_issued_timestamp_seconds) / 8
            )
          )
          or max by (cluster, credential) (talos_health:held{alertname="TalosHealthCredentialExpiring"})
        for: 5m
        labels:
          severity: warning
          collector: credential
        annotations:
          summary: The exporter's credential is about to expire.
          description: |-
            The exporter's {{ $labels.credential }} certificate is about to expire, or has.
            {{- with printf "min by (cluster) (talos_health_credential_expiry_timestamp_seconds{cluster=%q, credential=%q})" $labels.cluster $labels.credential | query }}
            Expiry: {{ . | first | value | humanizeTimestamp }}.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosHealthCredentialExpiring.md
