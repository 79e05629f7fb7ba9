# What works with the API server: admission webhooks, aggregated APIs and elected leaders. Needs
# shared.yml.
groups:
  - name: talos-health.extensions
    interval: 15s
    rules:
      # This group's alerts that the exporter cannot see now. Each group works that out for itself:
      # a result from another group could be one evaluation late, and an alert would end in the gap.
      # The sums are equal when every replica that is not blind has left the node unchecked.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"Talos.+", collector=~"webhook|apiservice|lease"}
            and on (cluster, collector, alertstate) talos_health:hold_allowed
            unless on (cluster, collector) talos_health_collector_success == 1
          or ALERTS{alertname=~"Talos.+", collector=~"webhook|apiservice|lease", alertstate="firing"}
            and on (cluster, collector, node) (
              sum by (cluster, collector, node) (talos_health_unchecked * ignoring (node) group_left () talos_health_collector_success)
                == on (cluster, collector) group_left () sum by (cluster, collector) (talos_health_collector_success)
            )
            unless on (cluster, collector, node) talos_health:unchecked:since < time() - 3600
        labels:
          rules: extensions

      # These gauges compare samples, so an exporter that has restarted needs minutes to see their
      # faults again.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"TalosWebhookFailing.+|TalosLeaseFlapping", alertstate="firing"} and ignoring (alertstate) (
            ALERTS_FOR_STATE{alertname=~"TalosWebhookFailing.+|TalosLeaseFlapping"} < on (cluster) group_left ()
              (min by (cluster) (process_start_time_seconds and on (cluster, job, instance) talos_health_build_info) > time() - 300)
          )
        labels:
          rules: extensions-restart

      # The webhooks of one configuration mostly share a backend. The wait outlasts an install.
      - alert: TalosWebhookFailingClosed
        expr: |
          max by (cluster, configuration) (talos_health_webhook_failing{failure_policy="Fail"}) == 1
            unless on (cluster) (
              talos_health:mute{node=""}
              unless on (cluster) ALERTS{alertname="TalosWebhookFailingClosed", alertstate="firing"}
            )
          or max by (cluster, configuration) (talos_health:held{alertname="TalosWebhookFailingClosed"})
        for: 5m
        labels:
          severity: critical
          collector: webhook
        annotations:
          summary: An admission webhook is failing and blocks requests.
          description: |-
            Admission webhooks of {{ $labels.configuration }} are failing. Every request that they match is refused.
            {{- with printf "max by (cluster, webhook) (talos_health_webhook_failing{cluster=%q, configuration=%q, failure_policy='Fail'} == 1)" $labels.cluster $labels.configuration | query | sortByLabel "webhook" }}
            Webhooks:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.webhook }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause) (talos_health_finding{cluster=%q, problem='webhook_failing', culprit=%q})" $labels.cluster $labels.configuration | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl describe {{ $labels.configuration | reReplaceAll "[^A-Za-z0-9_.:/-]" "_" }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosWebhookFailingClosed.md

      - alert: TalosWebhookFailingOpen
        expr: |
          max by (cluster, configuration) (talos_health_webhook_failing{failure_policy="Ignore"}) == 1
            unless on (cluster) (
              talos_health:mute{node=""}
              unless on (cluster) ALERTS{alertname="TalosWebhookFailingOpen", alertstate="firing"}
            )
            unless on (cluster, configuration) (
              talos_health_webhook_failing{failure_policy="Fail"} == 1
              unless on (cluster, configuration) ALERTS{alertname="TalosWebhookFailingOpen", alertstate="firing"}
            )
          or max by (cluster, configuration) (talos_health:held{alertname="TalosWebhookFailingOpen"})
        for: 5m
        labels:
          severity: warning
          collector: webhook
        annotations:
          summary: An admission webhook is failing and is skipped.
          description: |-
            Admission webhooks of {{ $labels.configuration }} are failing. Requests pass unchecked and unchanged.
            {{- with printf "max by (cluster, webhook) (talos_health_webhook_failing{cluster=%q, configuration=%q, failure_policy='Ignore'} == 1)" $labels.cluster $labels.configuration | query | sortByLabel "webhook" }}
            Webhooks:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.webhook }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause) (talos_health_finding{cluster=%q, problem='webhook_failing', culprit=%q})" $labels.cluster $labels.configuration | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl describe {{ $labels.configuration | reReplaceAll "[^A-Za-z0-9_.:/-]" "_" }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosWebhookFailingOpen.md

      - alert: TalosAPIServiceUnavailable
        expr: |
          max by (cluster, apiservice) (talos_health_apiservice_available) == 0
            unless on (cluster) (
              talos_health:mute{node=""}
              unless on (cluster) ALERTS{alertname="TalosAPIServiceUnavailable", alertstate="firing"}
            )
          or max by (cluster, apiservice) (talos_health:held{alertname="TalosAPIServiceUnavailable"})
        for: 10m
        labels:
          severity: warning
          collector: apiservice
        annotations:
          summary: An aggregated API is unavailable.
          description: |-
            Aggregated API {{ $labels.apiservice }} is unavailable.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='apiservice_unavailable', subject=%q})" $labels.cluster $labels.apiservice | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl describe apiservice {{ $labels.apiservice | reReplaceAll "[^A-Za-z0-9_.:/-]" "_" }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosAPIServiceUnavailable.md

      - alert: TalosLeaseNotRenewed
        expr: |
          max by (cluster, object_namespace, lease) (talos_health_lease_renewed) == 0
            unless on (cluster) (
              talos_health:mute{node=""}
              unless on (cluster) ALERTS{alertname="TalosLeaseNotRenewed", alertstate="firing"}
            )
          or max by (cluster, object_namespace, lease) (talos_health:held{alertname="TalosLeaseNotRenewed"})
        for: 5m
        labels:
          severity: warning
          collector: lease
        annotations:
          summary: A leader lease is not being renewed.
          description: |-
            Nothing holds lease {{ $labels.object_namespace }}/{{ $labels.lease }}, so the work of its leader is not done.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='lease_not_renewed', subject=%q})" $labels.cluster (print $labels.object_namespace "/" $labels.lease) | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl -n {{ $labels.object_namespace }} get lease {{ $labels.lease }} -o yaml
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosLeaseNotRenewed.md

      # The wait outlasts the gauge's ten minutes, so that one burst of changes fires nothing.
      - alert: TalosLeaseFlapping
        expr: |
          max by (cluster, object_namespace, lease) (talos_health_lease_flapping) == 1
            unless on (cluster) (
              (talos_health:mute{node=""} or talos_health_apiserver_etcd_slow == 1 or talos_health_apiserver_etcd_failing == 1)
              unless on (cluster) ALERTS{alertname="TalosLeaseFlapping", alertstate="firing"}
            )
          or max by (cluster, object_namespace, lease) (talos_health:held{alertname="TalosLeaseFlapping"})
        for: 15m
        labels:
          severity: warning
          collector: lease
        annotations:
          summary: A leader keeps changing.
          description: |-
            The holder of lease {{ $labels.object_namespace }}/{{ $labels.lease }} keeps changing.
            Next: kubectl -n {{ $labels.object_namespace }} get lease {{ $labels.lease }} -o yaml
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosLeaseFlapping.md
