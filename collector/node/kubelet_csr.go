package node

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var kubeletCSRCheck = &check.Check{
	Collector: "node",
	Needs:     []state.Input{state.Nodes, state.ServingCSRs},
	Uses:      []state.Input{state.Machines},
	Gauges:    []*metric.Desc{kubeletCSRPending},
	Problems:  []*check.Problem{KubeletCSRPending},
	Judge:     judgeServingCSRs,

	Alerts: []check.Alert{{
		Name:        "TalosKubeletCSRPending",
		Summary:     "A kubelet's serving certificate is not approved.",
		Description: "Nothing approves the request of {node} for a serving certificate.",
		Labels:      []check.Label{check.ByNode},
		Next:        "kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving",
		For:         10 * time.Minute,
		MutedBy:     check.AnyMute,
		Guide: check.Guide{
			Meaning: "The kubelet has asked for a serving certificate, and nothing has approved the request. Where Talos raises its `kubelet-csr` diagnostic, TalosDiagnosticRaised fires instead.",
			Fix:     "Approve the request, and install an approver for the next one.",
			Proof:   finding.Step{Say: "The node's latest request is Approved,Issued.", Run: "kubectl get csr --field-selector spec.signerName=kubernetes.io/kubelet-serving"},
		},
	}},
}

var kubeletCSRPending = metric.Gauge("kubelet_csr_pending", "1, only while the kubelet's latest request for a serving certificate has waited over five minutes.", "node")

var KubeletCSRPending = &check.Problem{
	ID:     "kubelet_csr_pending",
	Title:  "A kubelet's serving certificate is not approved",
	Impact: "Logs, exec and resource metrics fail on that node, now or when its last certificate expires.",
	Steps:  approveServingCSRs,
	Causes: []finding.CauseEntry{{Cause: cause.KubeletServingCert, Meaning: "Serving-certificate rotation is on, and nothing approves the requests: there is no approver, or it turns them down."}},
}

const (
	// csrApprovalLimit is far more than any approver needs.
	csrApprovalLimit = 5 * time.Minute
	// csrAbandoned is twice as long as a kubelet waits before it asks again.
	csrAbandoned = 30 * time.Minute
)

// judgeServingCSRs looks only at requests since a node's last settled one: a
// kubelet that waits asks again every 15 minutes, and leaves the old ones pending.
// Those are kept for a day and a settled one for an hour, so it must still be asking.
func judgeServingCSRs(c *state.Cluster, r *check.Result) {
	settled, asking := map[string]time.Time{}, map[string]bool{}
	for _, csr := range c.Kube.ServingCSRs.Data {
		asking[csr.Node] = asking[csr.Node] || c.Now.Sub(csr.Created) < csrAbandoned
		if !csr.Pending && csr.Created.After(settled[csr.Node]) {
			settled[csr.Node] = csr.Created
		}
	}
	oldest := map[string]*state.ServingCSR{}
	for _, csr := range c.Kube.ServingCSRs.Data {
		if csr.Pending && csr.Created.After(settled[csr.Node]) && (oldest[csr.Node] == nil || csr.Created.Before(oldest[csr.Node].Created)) {
			oldest[csr.Node] = csr
		}
	}
	for _, n := range c.Nodes {
		csr := oldest[n.Name]
		if csr == nil || !asking[n.Name] || c.Now.Sub(csr.Created) < csrApprovalLimit {
			continue
		}
		if !n.HasDiagnostic(state.KubeletCSRDiagnostic) {
			r.Set(kubeletCSRPending, 1, n.Name)
		}
		r.Report(KubeletCSRPending, finding.Labels{Cause: cause.KubeletServingCert, Node: n.Name, Subject: state.KubeletService},
			n.Target(), csr.Created, "request "+csr.Name+" is pending").
			CoveredBy(finding.Labels{Problem: DiagnosticRaised.ID, Subject: state.KubeletCSRDiagnostic, Node: n.Name})
	}
}
