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

var kubeletCSRPending = metric.Gauge("kubelet_csr_pending", "1, only while the kubelet's latest request for a serving certificate has waited over five minutes, or was refused.", "node")

var KubeletCSRPending = &check.Problem{
	ID:     "kubelet_csr_pending",
	Title:  "A kubelet's serving certificate is not approved",
	Impact: "Logs, exec and resource metrics fail on that node, now or when its last certificate expires.",
	Steps:  approveServingCSRs,
	Causes: []finding.CauseEntry{{Cause: cause.KubeletServingCert, Meaning: "Serving-certificate rotation is on, and nothing approves the requests: there is no approver, or it turns them down."}, {
		Cause:   csrRefused,
		Meaning: "An approver denied the request, or the signer failed it. That is final, and the kubelet's next request will fare the same.",
		Steps: []finding.Step{
			{Say: "See what was asked for, and why it was refused.", Run: "kubectl get csr {name} -o yaml && kubectl describe csr {name}"},
			{Say: "An approver mostly objects to the names or addresses of the node. Correct those of {node}, or the rules of the approver. The kubelet asks again by itself."},
		},
	}},
	Explains: []check.Link{{Effects: []finding.Problem{"controller_failing"}, Causes: []finding.Cause{cause.KubeletServingCert}}, withoutMetrics},
}

// withoutMetrics is for a cluster in which no kubelet has a serving certificate.
// metrics-server is ready once it has read from any.
var withoutMetrics = check.Link{
	Effects: []finding.Problem{"apiservice_unavailable"}, Causes: []finding.Cause{cause.BackendDown}, Anywhere: true,
	If: func(c *state.Cluster, root, effect *finding.Finding) bool {
		// All nodes are looked at for one root only.
		if effect.Subject != "v1beta1.metrics.k8s.io" || root.Node != c.Nodes[0].Name || root.Cause != cause.KubeletServingCert && root.Cause != csrRefused {
			return false
		}
		waits := map[string]bool{}
		for _, csr := range c.Kube.ServingCSRs.Current() {
			waits[csr.Node] = waits[csr.Node] || csr.Pending || csr.Refusal != ""
		}
		return !slices.ContainsFunc(c.Nodes, func(n *state.Node) bool { return !waits[n.Name] && !n.HasDiagnostic(state.KubeletCSRDiagnostic) })
	},
}

const csrRefused finding.Cause = "csr_refused"

const (
	// csrApprovalLimit is far more than any approver needs.
	csrApprovalLimit = 5 * time.Minute
	// csrAbandoned is twice as long as a kubelet waits before it asks again.
	csrAbandoned = 30 * time.Minute
)

// judgeServingCSRs looks only at requests since a node's last approved one: a
// kubelet that waits asks again every 15 minutes, and leaves the old ones pending.
// Those are kept for a day and an approved one for an hour, so it must still be asking.
func judgeServingCSRs(c *state.Cluster, r *check.Result) {
	approved, asking := map[string]time.Time{}, map[string]bool{}
	for _, csr := range c.Kube.ServingCSRs.Data {
		asking[csr.Node] = asking[csr.Node] || c.Now.Sub(csr.Created) < csrAbandoned
		if !csr.Pending && csr.Refusal == "" && csr.Created.After(approved[csr.Node]) {
			approved[csr.Node] = csr.Created
		}
	}
	oldest, refused := map[string]*state.ServingCSR{}, map[string]*state.ServingCSR{}
	for _, csr := range c.Kube.ServingCSRs.Data {
		if !csr.Created.After(approved[csr.Node]) {
			continue
		}
		if oldest[csr.Node] == nil || csr.Created.Before(oldest[csr.Node].Created) {
			oldest[csr.Node] = csr
		}
		if csr.Refusal != "" && (refused[csr.Node] == nil || csr.Created.After(refused[csr.Node].Created)) {
			refused[csr.Node] = csr
		}
	}
	for _, n := range c.Nodes {
		csr, refusal := oldest[n.Name], refused[n.Name]
		if csr == nil || !asking[n.Name] || refusal == nil && c.Now.Sub(csr.Created) < csrApprovalLimit {
			continue
		}
		if !n.HasDiagnostic(state.KubeletCSRDiagnostic) {
			r.Set(kubeletCSRPending, 1, n.Name)
		}
		about := finding.Labels{Cause: cause.KubeletServingCert, Node: n.Name, Subject: state.KubeletService}
		if refusal != nil {
			about.Cause = csrRefused
			r.Report(KubeletCSRPending, about, n.TargetObject("", refusal.Name), csr.Created, "request "+refusal.Name+" was refused: "+refusal.Refusal)
			continue
		}
		r.Report(KubeletCSRPending, about, n.Target(), csr.Created, "request "+csr.Name+" is pending").
			CoveredBy(finding.Labels{Problem: DiagnosticRaised.ID, Subject: state.KubeletCSRDiagnostic, Node: n.Name})
	}
}
