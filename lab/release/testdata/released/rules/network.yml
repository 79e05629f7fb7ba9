# Sandboxes, CNI agents, kube-proxy and CoreDNS. Needs shared.yml.
groups:
  - name: talos-health.network
    interval: 15s
    rules:
      # This group's alerts that the exporter cannot see now. Each group works that out for itself:
      # a result from another group could be one evaluation late, and an alert would end in the gap.
      # The sums are equal when every replica that is not blind has left the node unchecked.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"Talos.+", collector=~"cni|addon"}
            and on (cluster, collector, alertstate) talos_health:hold_allowed
            unless on (cluster, collector) talos_health_collector_success == 1
          or ALERTS{alertname=~"Talos.+", collector=~"cni|addon", alertstate="firing"}
            and on (cluster, collector, node) (
              sum by (cluster, collector, node) (talos_health_unchecked * ignoring (node) group_left () talos_health_collector_success)
                == on (cluster, collector) group_left () sum by (cluster, collector) (talos_health_collector_success)
            )
            unless on (cluster, collector, node) talos_health:unchecked:since < time() - 3600
        labels:
          rules: network

      # Comes first and waits least, so that it stands for the alerts of single nodes.
      - alert: TalosSandboxesFailingOnMostNodes
        expr: |
          (count by (cluster) (
            group by (cluster, node) (talos_health_cni_sandbox_failing_pods > 0 or talos_health_cni_not_initialized)
            unless on (cluster, node) (
              talos_health:mute{reason=~"maintenance|joining|cold_start|node_down"}
              unless on (cluster) ALERTS{alertname="TalosSandboxesFailingOnMostNodes", alertstate="firing"}
            )
          ) > 1) * 2 > count by (cluster) (group by (cluster, node) (talos_health_node_info))
          or max by (cluster) (talos_health:held{alertname="TalosSandboxesFailingOnMostNodes"})
        for: 1m30s
        keep_firing_for: 1m
        labels:
          severity: critical
          collector: cni
        annotations:
          summary: Most nodes cannot start pods.
          description: |-
            New pods get no sandbox on more than half of the nodes.
            {{- with printf "max by (cluster, node) (talos_health_cni_sandbox_failing_pods{cluster=%[1]q} or talos_health_cni_not_initialized{cluster=%[1]q})" $labels.cluster | query | sortByLabel "node" }}
            Nodes:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.node }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause, culprit, plugin) (talos_health_finding{cluster=%q, problem='sandbox_failing'})" $labels.cluster | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.plugin }}, plugin {{ . }}{{ end }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl get daemonsets -A
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosSandboxesFailingOnMostNodes.md

      - alert: TalosSandboxFailing
        expr: |
          max by (cluster, node) (talos_health_cni_sandbox_failing_pods) > 0
            unless on (cluster, node) (
              talos_health:mute{reason=~"maintenance|joining|cold_start|node_down"}
              unless on (cluster, node) ALERTS{alertname="TalosSandboxFailing", alertstate="firing"}
            )
            unless on (cluster, node) (
              talos_health:scope and on (cluster) ALERTS{alertname="TalosSandboxesFailingOnMostNodes", alertstate="firing"}
              unless on (cluster, node) ALERTS{alertname="TalosSandboxFailing", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosSandboxFailing"})
        for: 1m45s
        keep_firing_for: 1m
        labels:
          severity: warning
          collector: cni
        annotations:
          summary: Pods on a node cannot get a sandbox.
          description: |-
            New pods on {{ $labels.node }} get no sandbox, and never start.
            {{- range printf "max by (cluster, cause, culprit, plugin) (talos_health_finding{cluster=%q, problem='sandbox_failing', node=%q})" $labels.cluster $labels.node | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.plugin }}, plugin {{ . }}{{ end }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl get pods -A -o wide --field-selector spec.nodeName={{ $labels.node }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosSandboxFailing.md

      # A new node is like this until it has pulled its CNI agent.
      - alert: TalosCNINotInitialized
        expr: |
          max by (cluster, node) (talos_health_cni_not_initialized)
            unless on (cluster, node) (
              (
                talos_health:mute{reason=~"maintenance|cold_start|node_down"}
                or talos_health_cni_sandbox_failing_pods > 0
                or talos_health:scope and on (cluster) ALERTS{alertname="TalosSandboxesFailingOnMostNodes", alertstate="firing"}
              )
              unless on (cluster, node) ALERTS{alertname="TalosCNINotInitialized", alertstate="firing"}
            )
          or max by (cluster, node) (talos_health:held{alertname="TalosCNINotInitialized"})
        for: 5m
        labels:
          severity: warning
          collector: cni
        annotations:
          summary: A node has no CNI configuration.
          description: |-
            The runtime on {{ $labels.node }} has no CNI configuration, so the node is NotReady.
            {{- range printf "max by (cluster, cause, culprit, plugin) (talos_health_finding{cluster=%q, problem='sandbox_failing', node=%q})" $labels.cluster $labels.node | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.plugin }}, plugin {{ . }}{{ end }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl get pods -A -o wide --field-selector spec.nodeName={{ $labels.node }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosCNINotInitialized.md

      # Once pods are stuck, their alert names the agent as its culprit.
      - alert: TalosCNIAgentDown
        expr: |
          max by (cluster, node, agent) (talos_health_cni_agent_ready) == 0
            unless on (cluster, node) (
              (talos_health:mute or talos_health_cni_sandbox_failing_pods > 0 or talos_health_cni_not_initialized)
              unless on (cluster, node) ALERTS{alertname="TalosCNIAgentDown", alertstate="firing"}
            )
          or max by (cluster, node, agent) (talos_health:held{alertname="TalosCNIAgentDown"})
        for: 5m
        keep_firing_for: 1m
        labels:
          severity: warning
          collector: cni
        annotations:
          summary: A node's CNI agent is down.
          description: |-
            The {{ $labels.agent }} agent on {{ $labels.node }} is not ready.
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='cni_agent_down', node=%q, subject=%q})" $labels.cluster $labels.node $labels.agent | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl get pods -A -o wide --field-selector spec.nodeName={{ $labels.node }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosCNIAgentDown.md

      - alert: TalosAddonNotReady
        expr: |
          max by (cluster, addon) (talos_health_addon_failing_pods) > 0
            unless on (cluster) (
              talos_health:mute{node=""}
              unless on (cluster) ALERTS{alertname="TalosAddonNotReady", alertstate="firing"}
            )
          or max by (cluster, addon) (talos_health:held{alertname="TalosAddonNotReady"})
        for: 10m
        keep_firing_for: 1m
        labels:
          severity: warning
          collector: addon
        annotations:
          summary: kube-proxy or CoreDNS is not ready.
          description: |-
            Pods of {{ $labels.addon }} are absent or not ready.
            {{- with printf "max by (cluster, node) (talos_health_finding{cluster=%q, problem='addon_not_ready', subject=%q, node!=''})" $labels.cluster $labels.addon | query | sortByLabel "node" }}
            Nodes:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.node }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, cause, culprit) (talos_health_finding{cluster=%q, problem='addon_not_ready', subject=%q})" $labels.cluster $labels.addon | query | sortByLabel "cause" }}
            Cause: {{ .Labels.cause }}{{ with .Labels.culprit }}, culprit {{ . }}{{ end }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: kubectl -n kube-system get pods -o wide -l k8s-app={{ if eq $labels.addon "coredns" }}kube-dns{{ else }}kube-proxy{{ end }}
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosAddonNotReady.md
