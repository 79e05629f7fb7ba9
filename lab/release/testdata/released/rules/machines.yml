# Talos on a machine that answers: its services, clock, diagnostics and controllers. Needs
# shared.yml.
groups:
  - name: talos-health.machines
    interval: 15s
    rules:
      # This group's alerts that the exporter cannot see now. Each group works that out for itself:
      # a result from another group could be one evaluation late, and an alert would end in the gap.
      # The sums are equal when every replica that is not blind has left the node unchecked.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"Talos.+", collector=~"machine|controller"}
            and on (cluster, collector, alertstate) talos_health:hold_allowed
            unless on (cluster, collector) talos_health_collector_success == 1
          or ALERTS{alertname=~"Talos.+", collector=~"machine|controller", alertstate="firing"}
            and on (cluster, collector, node) (
              sum by (cluster, collector, node) (talos_health_unchecked * ignoring (node) group_left () talos_health_collector_success)
                == on (cluster, collector) group_left () sum by (cluster, collector) (talos_health_collector_success)
            )
            unless on (cluster, collector, node) talos_health:unchecked:since < time() - 3600
        labels:
          rules: machines

      - alert: TalosClockNotSynced
        expr: |
          max by (cluster, node) (talos_health_machine_time_synced) == 0
            unless on (cluster, node) (
              talos_health:mute{reason=~"maintenance|cold_start|node_down"}
              unless on (cluster, node) ALERTS{alertname="TalosClockNotSynced", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosClockNotSynced"})
        for: 10m
        labels:
          severity: warning
          collector: machine
        annotations:
          summary: A node's clock is not synchronised.
          description: |-
            The clock of {{ $labels.node }} is not synchronised, which holds back etcd and the kubelet.
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} time
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosClockNotSynced.md

      # The conditions left out have alerts that say more.
      - alert: TalosMachineNotReady
        expr: |
          max by (cluster, node) (talos_health_machine_condition_unmet{condition!~"time|services|staticPods"})
            unless on (cluster, node) (
              (
                talos_health:mute
                or talos_health_machine_time_synced == 0
                or talos_health_service_healthy{talos_service=~"kubelet|cri"} == 0
                or talos_health_node_ready == 0
                or talos_health_node_unregistered
              )
              unless on (cluster, node) ALERTS{alertname="TalosMachineNotReady", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosMachineNotReady"})
        for: 15m
        labels:
          severity: warning
          collector: machine
        annotations:
          summary: A machine is not ready.
          description: |-
            Talos on {{ $labels.node }} is not ready, and no other alert says why.
            {{- with printf "max by (cluster, condition) (talos_health_machine_condition_unmet{cluster=%q, node=%q})" $labels.cluster $labels.node | query | sortByLabel "condition" }}
            Unmet conditions:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.condition }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} get machinestatus -o yaml
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosMachineNotReady.md

      - alert: TalosDiagnosticRaised
        expr: |
          max by (cluster, node, diagnostic) (talos_health_machine_diagnostic)
            unless on (cluster, node) (
              talos_health:mute{reason=~"maintenance|cold_start|node_down"}
              unless on (cluster, node) ALERTS{alertname="TalosDiagnosticRaised", alertstate="firing"}
            )
          or max by (cluster, node, diagnostic) (talos_health:held{alertname="TalosDiagnosticRaised"})
        for: 10m
        labels:
          severity: warning
          collector: machine
        annotations:
          summary: Talos has raised a diagnostic.
          description: |-
            Talos on {{ $labels.node }} raises diagnostic {{ $labels.diagnostic }}.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='diagnostic_raised', node=%q, subject=%q})" $labels.cluster $labels.node $labels.diagnostic | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} get diagnostics -o yaml
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosDiagnosticRaised.md

      # Every control-plane node applies the same manifests, and one that fails holds up those after
      # it.
      - alert: TalosManifestNotApplied
        expr: |
          max by (cluster) (
            talos_health_manifest_not_applied
            unless on (cluster, node) (
              talos_health:mute
              unless on (cluster) ALERTS{alertname="TalosManifestNotApplied", alertstate="firing"}
            )
          )
          or max by (cluster) (talos_health:held{alertname="TalosManifestNotApplied"})
        for: 10m
        labels:
          severity: warning
          collector: controller
        annotations:
          summary: A Talos manifest was never applied.
          description: |-
            Talos has rendered manifests that it cannot apply.
            {{- with printf "max by (cluster, manifest) (talos_health_manifest_not_applied{cluster=%q})" $labels.cluster | query | sortByLabel "manifest" }}
            Manifests:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.manifest }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='manifest_not_applied'})" $labels.cluster | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%[1]q, address!=''} and on (cluster, node) talos_health_manifest_not_applied{cluster=%[1]q}" $labels.cluster | query }}{{ . | sortByLabel "node" | first | label "address" }}{{ else }}CONTROL_PLANE{{ end }} logs controller-runtime | grep ManifestApplyController | tail
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosManifestNotApplied.md

      - alert: TalosControllerFailing
        expr: |
          max by (cluster, node, controller) (talos_health_controller_failing)
            unless on (cluster, node) (
              (talos_health:mute or talos_health_service_healthy{talos_service=~"kubelet|cri|etcd"} == 0 or talos_health_machine_time_synced == 0)
              unless on (cluster, node) ALERTS{alertname="TalosControllerFailing", alertstate="firing"}
            )
            unless on (cluster, controller) (
              talos_health_controller_failing{controller="k8s.ManifestApplyController"} and on (cluster) talos_health_manifest_not_applied
              unless on (cluster, controller) ALERTS{alertname="TalosControllerFailing", alertstate="firing"}
            )
          or max by (cluster, node, controller) (talos_health:held{alertname="TalosControllerFailing"})
        for: 10m
        labels:
          severity: warning
          collector: controller
        annotations:
          summary: A Talos controller keeps failing.
          description: |-
            Controller {{ $labels.controller }} on {{ $labels.node }} keeps failing.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='controller_failing', node=%q, subject=%q})" $labels.cluster $labels.node $labels.controller | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talosctl -n {{ with printf "talos_health_node_info{cluster=%q, node=%q, address!=''}" $labels.cluster $labels.node | query }}{{ . | first | label "address" }}{{ else }}{{ $labels.node }}{{ end }} logs controller-runtime | grep -F -e {{ $labels.controller | reReplaceAll "[^A-Za-z0-9_.:/-]" "_" }} | tail
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosControllerFailing.md
