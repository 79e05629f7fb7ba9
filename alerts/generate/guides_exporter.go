package main

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

var exporterGuides = map[string]guide{
	"TalosHealthExporterAbsent": {
		meaning: "Prometheus has no series from the exporter of a cluster that had one in the last day, or from any exporter at all.",
		impact:  "No other alert can start for that cluster. The whole cluster may be down.",
		diagnosis: []finding.Step{
			{Say: "If this gets no answer, the cluster is down, and not only the exporter.", Run: "kubectl get --raw /readyz"},
			{Say: "If the pod is Ready, read the error on the Targets page of Prometheus.", Run: "kubectl get pods -A -o wide -l app.kubernetes.io/name=talos-health-exporter"},
			{Say: "If not, read its log.", Run: "kubectl -n {namespace} logs -l app.kubernetes.io/name=talos-health-exporter --tail 50"},
		},
		names: "NAMESPACE is the exporter's.",
		fix:   "Bring the exporter up, or open its port to Prometheus in the nodes' ingress firewall. For a cluster that was retired, silence the alert for a day.",
		proof: finding.Step{Say: "The exporter is Ready, and `talos_health_build_info` has a series for the cluster again.", Run: "kubectl get pods -A -l app.kubernetes.io/name=talos-health-exporter"},
	},
	"TalosHealthCollectorBlind": {
		meaning: "A collector cannot read an input in any replica. The alert lists the collectors and their sources.",
		impact:  "Faults in those subjects go unnoticed, and alerts that were firing end after an hour.",
		diagnosis: []finding.Step{
			{Say: "Its log gives the reason, as does the status page.", Run: "kubectl -n {namespace} logs -l app.kubernetes.io/name=talos-health-exporter --tail 50"},
			{Say: "With your own credentials, this tells a fault of the cluster from one of the exporter.", Run: "talos-health-exporter check"},
		},
		names: "NAMESPACE is the exporter's.",
		fix:   "For `forbidden`, give the exporter's role what the reason names. For an expired or refused certificate, replace the credential. For a timeout, open TCP port 6443 or 50000 from the exporter to the control plane. Turn off a collector that cannot work here with `--no-collector.<name>`.",
		proof: finding.Step{Say: "With the credentials of the exporter, this leaves nothing unchecked.", Run: "talos-health-exporter check"},
	},
	"TalosHealthCredentialExpiring": {
		problems: []finding.Problem{"credential_expiring"},
		meaning:  "The exporter's client certificate has under an eighth of its life left, and less than `thresholds.certificate_expiry`, by default 14 days. A Talos ServiceAccount's six-hour certificate is renewed with an hour left, so for that one the alert means that renewal has stopped.",
		fix:      "Replace a certificate that you issued. For a Talos ServiceAccount, fix etcd and Kubernetes first, and check that the machine configuration still allows the exporter's namespace and role.",
		proof:    finding.Step{Say: "With the exporter's talosconfig, this shows a new expiry date.", Run: "talosctl config info"},
	},
}
