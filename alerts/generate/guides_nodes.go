package main

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

var nodeGuides = map[string]guide{
	"TalosNodeDown": {
		problems: []finding.Problem{"apid_down"},
		meaning:  "The node's Talos API does not answer, and Kubernetes does not have the node as Ready. This alert stands for everything else on the node, its etcd member and API server included. Where the exporter cannot see Kubernetes, it may be apid alone that is down.",
		impact:   "The node's pods are down, and are replaced elsewhere after five minutes unless they belong to a StatefulSet.",
		fix:      "Bring the machine back. If it is a control-plane node, leave the others alone meanwhile. If it is gone for good, delete its Node and remove its etcd member.",
		proof:    finding.Step{Say: "The node answers with its version.", Run: "talosctl -n {address} version"},
	},
	"TalosApidDown": {
		problems: []finding.Problem{"apid_down"},
		meaning:  "Calls to the node's Talos API fail or hang, while its kubelet reports as usual.",
		fix:      "Open TCP port 50000 from the control-plane nodes. If apid itself hangs, drain the node and power-cycle it.",
		proof:    finding.Step{Say: "The node answers with its version.", Run: "talosctl -n {address} version"},
	},
	"TalosNodeNotReady": {
		problems: []finding.Problem{"node_not_ready"},
		meaning:  "Kubernetes does not have the node as Ready, and neither Talos nor the CNI explains it. Without a talosconfig, this is also the alert for a node that is down.",
		fix:      "Fix what the Ready condition or the kubelet names. If the machine is gone for good, delete its Node.",
		proof:    finding.Step{Say: "The node is Ready.", Run: "kubectl get node {node}"},
	},
	"TalosNodeUnregistered": {
		problems: []finding.Problem{"node_unregistered"},
		meaning:  "A machine has booted as a member of the cluster, and Kubernetes has no Node for it.",
		fix:      "Fix what the kubelet's log names. It registers by itself once it can reach the API server and get a certificate.",
		proof:    finding.Step{Say: "The node is listed.", Run: "kubectl get node {node}"},
	},
	"TalosNodeMaintenanceStuck": {
		problems: []finding.Problem{"node_in_maintenance"},
		meaning:  "A node has been cordoned, upgrading, rebooting or booting for over 30 minutes in all. Maintenance mutes a node's alerts for that long and no longer, so others may follow this one.",
		diagnosis: []finding.Step{
			{Say: "A budget that allows no disruption holds up a drain.", Run: "kubectl get poddisruptionbudgets -A"},
		},
		fix:   "Finish the work, or uncordon the node. A drain that hangs is mostly held by a PodDisruptionBudget. For longer work, silence the node in Alertmanager.",
		proof: finding.Step{Say: "The node is Ready, without SchedulingDisabled.", Run: "kubectl get node {node}"},
	},
	"TalosKubeletCSRPending": {
		problems: []finding.Problem{"kubelet_csr_pending"},
		meaning:  "The kubelet has asked for a serving certificate, and nothing has approved the request. Where Talos raises its `kubelet-csr` diagnostic, TalosDiagnosticRaised fires instead.",
		fix:      "Approve the request, and install an approver for the next one.",
		proof:    finding.Step{Say: "The node's latest request is Approved,Issued.", Run: "kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving"},
	},
	"TalosServiceUnhealthy": {
		problems: []finding.Problem{"service_unhealthy"},
		meaning:  "A Talos service is not running or fails its health check, on a machine that has finished booting. The alert for the kubelet or the runtime stands for the node's being NotReady.",
		names:    "NAME is the service.",
		fix:      "Fix what its events or its log name. Talos keeps restarting a service that crashes. An extension that waits for its configuration needs an ExtensionServiceConfig, or to be removed.",
		proof:    finding.Step{Say: "The service is Running, and its health is not Fail.", Run: "talosctl -n {address} service {name}"},
	},
	"TalosClockNotSynced": {
		problems: []finding.Problem{"time_not_synced"},
		meaning:  "Talos has not synchronised the clock with any time server. This alert stands for the services that wait for it.",
		fix:      "Let the node reach its time servers, or name ones that it can reach in the machine configuration. Waiting services then start by themselves.",
		proof:    finding.Step{Say: "SYNCED is true.", Run: "talosctl -n {address} get timestatus"},
	},
	"TalosMachineNotReady": {
		problems: []finding.Problem{"machine_not_ready"},
		meaning:  "Talos lists an unmet condition for the machine, other than its services, static pods and clock, which have alerts of their own.",
		fix:      "Fix what the condition gives as its reason. For `network`, check the addresses, default route and hostname in the machine configuration.",
		proof:    finding.Step{Say: "STAGE is running, and READY is true.", Run: "talosctl -n {address} get machinestatus"},
	},
	"TalosDiagnosticRaised": {
		problems: []finding.Problem{"diagnostic_raised"},
		meaning:  "Talos checks itself for some common mistakes, and has found one.",
		fix:      "Follow the diagnostic. Talos withdraws it by itself once the mistake is gone.",
		proof:    finding.Step{Say: "Nothing is listed.", Run: "talosctl -n {address} get diagnostics"},
	},
	"TalosManifestNotApplied": {
		problems: []finding.Problem{"manifest_not_applied"},
		meaning:  "Talos has rendered a manifest that is not in its list of applied ones. This alert stands for the failing `k8s.ManifestApplyController` on every control-plane node.",
		names:    "NAME is `k8s.ManifestApplyController`.",
		fix:      "Fix the first manifest that fails, in the configuration of every control-plane node. Talos keeps trying.",
		proof:    finding.Step{Say: "The manifest is among those applied.", Run: "talosctl -n {address} get manifeststatus -o yaml"},
	},
	"TalosControllerFailing": {
		problems: []finding.Problem{"controller_failing"},
		meaning:  "A Talos controller has been failing and restarting for longer than a boot explains.",
		names:    "NAME is the controller.",
		fix:      "Fix what its error names. Talos keeps restarting it, so the node needs no reboot. List a controller whose failure does no harm under `ignore.controllers` in the configuration file.",
		proof:    finding.Step{Say: "The last error is some minutes old.", Run: "talosctl -n {address} logs controller-runtime | grep -F {name} | tail -n 1"},
	},
}
