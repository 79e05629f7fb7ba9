# RBAC that the cluster relies on. A role, its binding and its ServiceAccount share a name and go
# together, so alerts are by name. Needs shared.yml.
groups:
  - name: talos-health.rbac
    interval: 15s
    rules:
      # This group's alerts that the exporter cannot see now. Each group works that out for itself:
      # a result from another group could be one evaluation late, and an alert would end in the gap.
      # The sums are equal when every replica that is not blind has left the node unchecked.
      - record: talos_health:held
        expr: |
          ALERTS{alertname=~"Talos.+", collector="rbac"}
            and on (cluster, collector, alertstate) talos_health:hold_allowed
            unless on (cluster, collector) talos_health_collector_success == 1
          or ALERTS{alertname=~"Talos.+", collector="rbac", alertstate="firing"}
            and on (cluster, collector, node) (
              sum by (cluster, collector, node) (talos_health_unchecked * ignoring (node) group_left () talos_health_collector_success)
                == on (cluster, collector) group_left () sum by (cluster, collector) (talos_health_collector_success)
            )
            unless on (cluster, collector, node) talos_health:unchecked:since < time() - 3600
        labels:
          rules: rbac

      - alert: TalosRBACObjectMissing
        expr: |
          max by (cluster, name) (talos_health_rbac_object_missing == 1 unless talos_health_rbac_object_harmless)
            unless on (cluster) (
              talos_health:mute{reason="cold_start"}
              unless on (cluster) ALERTS{alertname="TalosRBACObjectMissing", alertstate="firing"}
            )
          or max by (cluster, name) (talos_health:held{alertname="TalosRBACObjectMissing"})
        for: 2m
        labels:
          severity: warning
          collector: rbac
        annotations:
          summary: An RBAC object that the cluster needs is missing.
          description: |-
            RBAC named {{ $labels.name }} is missing.
            {{- with printf "max by (cluster, kind) (talos_health_rbac_object_missing{cluster=%q, name=%q} == 1)" $labels.cluster $labels.name | query | sortByLabel "kind" }}
            Kinds:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.kind }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, subject, cause) (talos_health_finding{cluster=%[1]q, problem='rbac_object_missing'} and on (cluster, subject) label_replace(label_join(talos_health_rbac_object_missing{cluster=%[1]q, name=%[2]q}, 'subject', '/', 'kind', 'object_namespace', 'name'), 'subject', '$1/$2', 'subject', '([A-Za-z]+)//(.*)'))" $labels.cluster $labels.name | query | sortByLabel "subject" }}
            Cause for {{ .Labels.subject }}: {{ .Labels.cause }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosRBACObjectMissing.md

      - alert: TalosRBACObjectBroken
        expr: |
          max by (cluster, name) (talos_health_rbac_object_broken unless talos_health_rbac_object_harmless)
            unless on (cluster) (
              talos_health:mute{reason="cold_start"}
              unless on (cluster) ALERTS{alertname="TalosRBACObjectBroken", alertstate="firing"}
            )
            unless on (cluster, name) (
              talos_health_rbac_object_missing == 1
              unless on (cluster, name) ALERTS{alertname="TalosRBACObjectBroken", alertstate="firing"}
            )
          or max by (cluster, name) (talos_health:held{alertname="TalosRBACObjectBroken"})
        for: 2m
        labels:
          severity: warning
          collector: rbac
        annotations:
          summary: An RBAC object has lost rules, a subject or its role.
          description: |-
            RBAC named {{ $labels.name }} exists, and no longer grants what it should.
            {{- with printf "max by (cluster, kind) (talos_health_rbac_object_broken{cluster=%q, name=%q})" $labels.cluster $labels.name | query | sortByLabel "kind" }}
            Kinds:{{ range $i, $s := . }}{{ if lt $i 5 }} {{ $s.Labels.kind }}{{ end }}{{ end }}{{ if gt (len .) 5 }} and more{{ end }}.
            {{- end }}
            {{- range printf "max by (cluster, subject, cause) (talos_health_finding{cluster=%[1]q, problem=~'rbac_rules_missing|rbac_subject_missing|rbac_role_ref_broken'} and on (cluster, subject) label_replace(label_join(talos_health_rbac_object_broken{cluster=%[1]q, name=%[2]q}, 'subject', '/', 'kind', 'object_namespace', 'name'), 'subject', '$1/$2', 'subject', '([A-Za-z]+)//(.*)'))" $labels.cluster $labels.name | query | sortByLabel "subject" }}
            Cause for {{ .Labels.subject }}: {{ .Labels.cause }}.
            {{- else }}
            Cause: unknown.
            {{- end }}
            Next: talos-health-exporter check
          runbook_url: https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/TalosRBACObjectBroken.md
