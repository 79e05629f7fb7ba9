package node

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/signs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var apidCheck = &check.Check{
	Collector: "apid",
	// The endpoints are reported also while none of them answers.
	Wants:    []state.Input{state.Services, state.Machines},
	Uses:     []state.Input{state.Nodes, state.KernelLog},
	Gauges:   []*metric.Desc{apidUp, talosEndpointUp},
	Problems: []*check.Problem{APIDDown},
	Judge:    judgeAPID,

	Alerts: []check.Alert{{
		// Kubernetes takes most of a minute to miss a node, which makes five. In maintenance it has 30.
		Name:        "TalosNodeDown",
		Summary:     "A node is down.",
		Description: "Nothing answers on {node}: it is off or cut off.",
		Labels:      []check.Label{check.ByNode},
		Next:        "kubectl describe node {node}",
		When:        func(c *state.Cluster, f *finding.Finding) bool { return !lostOnlyAPID(c, f) },
		For:         210 * time.Second,
		MutedBy:     check.Maintenance | check.ColdStart,
		MuteLimit:   30*time.Minute - 210*time.Second,
		Mutes:       check.NodeDown,
		Probed:      true,
		Guide: check.Guide{
			Meaning: "The node's Talos API does not answer, and Kubernetes does not have the node as Ready. This alert stands for everything else on the node, its etcd member and API server included. Where the exporter cannot see Kubernetes, it may be apid alone that is down.",
			Impact:  "The node's pods are down, and are replaced elsewhere after five minutes unless they belong to a StatefulSet.",
			Fix:     "Bring the machine back. If it is a control-plane node, leave the others alone meanwhile. If it is gone for good, delete its Node and remove its etcd member.",
			Proof:   finding.Step{Say: "The node answers with its version.", Run: "talosctl -n {address} version"},
		},
	}, {
		Name:        "TalosApidDown",
		Summary:     "A node's Talos API does not answer.",
		Description: "The Talos API of {node} does not answer, although Kubernetes has the node as Ready.",
		Labels:      []check.Label{check.ByNode},
		Next:        "talosctl -e {address} -n {address} version",
		When:        lostOnlyAPID,
		For:         5 * time.Minute,
		MutedBy:     check.NodeMutes,
		Judged:      func(c *state.Cluster, hadInputs bool) bool { return hadInputs && !c.MayLackNodes() },
		Probed:      true,
		Guide: check.Guide{
			Meaning: "Calls to the node's Talos API fail or hang, while its kubelet reports as usual.",
			Fix:     "Open TCP port 50000 from the control-plane nodes. If apid itself hangs, drain the node and power-cycle it.",
			Proof:   finding.Step{Say: "The node answers with its version.", Run: "talosctl -n {address} version"},
		},
	}},
}

// lostOnlyAPID stays true when Kubernetes goes out of sight, if it had had time to miss the node.
func lostOnlyAPID(c *state.Cluster, f *finding.Finding) bool {
	n := c.Node(f.Node)
	return n.Kube != nil && n.Kube.Ready == corev1.ConditionTrue && (n.KubeFresh || c.Kube.Nodes.FreshAt.Sub(n.Talos.DownSince) > time.Minute)
}

var (
	apidUp          = metric.Gauge("apid_up", "1 when the node's Talos API answers a call.", "node")
	talosEndpointUp = metric.Gauge("talos_endpoint_up", "1 when a Talos endpoint that the exporter dials answers.", "address")
)

const (
	apidUnreachable  finding.Cause = "apid_unreachable"
	stoppedAnswering finding.Cause = "stopped_answering"
)

var APIDDown = &check.Problem{
	ID:     "apid_down",
	Title:  "A node's Talos API does not answer",
	Impact: "The node cannot be inspected, configured or upgraded, and its other Talos checks are not made.",
	Steps: []finding.Step{
		{Say: "Try the node directly. If that works, the fault lies between it and the control plane, on TCP port 50000.", Run: "talosctl -e {address} -n {address} version"},
		{Say: "If not, look at the console of {node}. Drain it before you power-cycle it."},
	},
	Causes: []finding.CauseEntry{
		running.NodeDown, renamed, clockWrong, addressChanged, otherAuthority,
		{Cause: apidUnreachable, Meaning: "Kubernetes has the node as Ready, so only apid, or the way to it, is down."},
		{
			Cause:   stoppedAnswering,
			Meaning: "Its part of a support bundle stops short: the machine, or the endpoint on the way to it, lost power or its network just then.",
			Steps:   running.NodeDown.Steps,
		},
	},
	Explains: append(whileDown((*state.Node).Dead), check.Link{
		// Kubernetes's certificates fail for the same reason.
		Effects: []finding.Problem{"node_not_ready", "apiserver_down"}, Causes: []finding.Cause{kubeletSilent, finding.Unknown, "certificate_rejected"},
		If: check.RootHas(clockWrong.Cause, addressChanged.Cause),
	}),
}

func judgeAPID(c *state.Cluster, r *check.Result) {
	for _, endpoint := range c.Talos.Endpoints {
		r.SetBool(talosEndpointUp, endpoint.Err == nil, endpoint.Address)
	}
	renames := renames(c)
	for _, n := range c.Nodes {
		if n.APIDUp || n.APIDDown {
			r.SetBool(apidUp, n.APIDUp, n.Name)
		} else if n.Talos != nil && c.Talos.Fresh() {
			r.Answers(n)
		}
		if n.APIDDown {
			reportAPIDDown(c, r, n, renames[n])
		}
	}
}

func reportAPIDDown(c *state.Cluster, r *check.Result, n *state.Node, rename rename) {
	why := finding.Unknown
	var evidence []string
	if n.Talos.Err != nil {
		evidence = append(evidence, n.Talos.Err.Error())
	}
	switch {
	case rename.old == n:
		why, evidence = renamed.Cause, append(evidence, rename.String())
	case n.BadCertificate() != "":
		why = certificateCauses[n.BadCertificate()]
	case n.Dead():
		why, evidence = cause.NodeDown, append(evidence, n.LastWord())
	case errors.Is(n.Talos.Err, state.ErrStoppedAnswering):
		why = stoppedAnswering
	case n.Ready():
		why = apidUnreachable
	}
	if stage := n.Talos.Machine.Data.Stage; stage != "" && stage != state.StageRunning {
		evidence = append(evidence, "when it last answered, it was "+stage)
	}
	evidence = append(evidence, signs.Last(c, n)...)
	r.Report(APIDDown, finding.Labels{Cause: why, Node: n.Name, Subject: "apid"}, n.Target(), downSince(c, n), evidence...)
}

// downSince does not take the first call to a node that has never answered for the start.
func downSince(c *state.Cluster, n *state.Node) time.Time {
	switch {
	case len(n.Talos.Services.Data) > 0:
		return c.FromLocal(n.Talos.DownSince)
	case n.Dead() && n.KubeFresh:
		return n.Kube.ReadySince
	}
	return check.NoStart
}
