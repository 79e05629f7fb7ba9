package node

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var diagnosticCheck = &check.Check{
	Collector: "machine",
	Needs:     []state.Input{state.Machines},
	Uses:      []state.Input{state.ServingCSRs},
	Gauges:    []*metric.Desc{machineDiagnostic},
	Problems:  []*check.Problem{DiagnosticRaised},
	Judge:     judgeDiagnostics,

	Alerts: []check.Alert{{
		Name:        "TalosDiagnosticRaised",
		Summary:     "Talos has raised a diagnostic.",
		Description: "Talos on {node} raises diagnostic {diagnostic}.",
		Labels:      []check.Label{check.ByNode, check.BySubject("diagnostic")},
		Next:        "talosctl -n {address} get diagnostics -o yaml",
		For:         10 * time.Minute,
		MutedBy:     check.NodeMutes,
		Guide: check.Guide{
			Meaning: "Talos checks itself for some common mistakes, and has found one.",
			Fix:     "Follow the diagnostic. Talos withdraws it by itself once the mistake is gone.",
			Proof:   finding.Step{Say: "Nothing is listed.", Run: "talosctl -n {address} get diagnostics"},
		},
	}},
}

var machineDiagnostic = metric.Gauge("machine_diagnostic", "1, only while Talos raises the diagnostic.", "node", "diagnostic")

const addressOverlap finding.Cause = "address_overlap"

var DiagnosticRaised = &check.Problem{
	ID:     "diagnostic_raised",
	Title:  "Talos has raised a diagnostic",
	Impact: "Talos has found a fault in its configuration, although the machine may be ready.",
	Steps:  []finding.Step{{Say: "Read the diagnostic on {node}.", Run: "talosctl -n {address} get diagnostics -o yaml"}},
	Causes: []finding.CauseEntry{
		{Cause: cause.KubeletServingCert, Meaning: "The kubelet waits for a serving certificate that nobody approves, so logs, exec and static pod statuses fail.", Steps: approveServingCSRs},
		{Cause: addressOverlap, Meaning: "An address of the host lies inside the pod or Service range.", Steps: []finding.Step{
			{Say: "See which addresses overlap on {node}.", Run: "talosctl -n {address} get diagnostics address-overlap -o yaml"},
			{Say: "Move the host network, or the ranges under cluster.network, so that they do not meet."},
		}},
		{Cause: finding.Other, Meaning: "A diagnostic that the exporter has no advice for; its text is the evidence."},
	},
	Explains: []check.Link{{Effects: []finding.Problem{"node_ip_wrong"}, Causes: []finding.Cause{cause.NoNodeIP}, If: check.RootHas(addressOverlap)}, withoutMetrics},
}

var approveServingCSRs = []finding.Step{
	{Say: "List the requests.", Run: "kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving"},
	{Say: "Check that the pending one from {node} asks only for its own names, then pass it to kubectl certificate approve."},
	{Say: "Requests recur at each renewal. If an approver runs, its log says why it passes them over. An old one wants a key usage that kubelets no longer ask for.", Run: "kubectl get pods -A | grep approver"},
	{Say: "If none does, install one, or turn off serving-certificate rotation."},
}

func judgeDiagnostics(c *state.Cluster, r *check.Result) {
	for _, n := range r.Reachable(c.Nodes) {
		if r.Readable(n, "diagnostics", n.Talos.Diagnostics.Err()) {
			reportDiagnostics(c, r, n)
		}
	}
}

func reportDiagnostics(c *state.Cluster, r *check.Result, n *state.Node) {
	for _, diagnostic := range Diagnostics(c, n) {
		why := finding.Other
		switch diagnostic.ID {
		case state.KubeletCSRDiagnostic:
			why = cause.KubeletServingCert
		case "address-overlap":
			why = addressOverlap
		}
		r.Set(machineDiagnostic, 1, n.Name, diagnostic.ID)
		r.Report(DiagnosticRaised, finding.Labels{Cause: why, Node: n.Name, Subject: diagnostic.ID}, n.Target(), diagnostic.Since,
			append([]string{diagnostic.Message}, diagnostic.Details...)...)
	}
}

// Diagnostics returns those of a node that are not ignored.
func Diagnostics(c *state.Cluster, n *state.Node) []state.Diagnostic {
	return slices.DeleteFunc(slices.Clone(n.Talos.Diagnostics.Data), func(diagnostic state.Diagnostic) bool {
		return c.Config.Ignore.Diagnostics.Match(diagnostic.ID)
	})
}
