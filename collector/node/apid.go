package node

import (
	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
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
	Uses:     []state.Input{state.Nodes},
	Gauges:   []*metric.Desc{apidUp, talosEndpointUp},
	Problems: []*check.Problem{APIDDown},
	Judge:    judgeAPID,
}

var (
	apidUp          = metric.Gauge("apid_up", "1 when the node's Talos API answers a call.", "node")
	talosEndpointUp = metric.Gauge("talos_endpoint_up", "1 when a Talos endpoint that the exporter dials answers.", "address")
)

const aPIDUnreachable finding.Cause = "apid_unreachable"

var APIDDown = &check.Problem{
	ID:     "apid_down",
	Title:  "A node's Talos API does not answer",
	Impact: "The node cannot be inspected, configured or upgraded, and its other Talos checks are not made.",
	Steps: []finding.Step{
		{"Try the node directly. If that works, the fault lies between it and the control plane, on TCP port 50000.", "talosctl -e {address} -n {address} version"},
		{Say: "If not, look at the console of {node}. Drain it before you power-cycle it."},
	},
	Causes: []finding.CauseEntry{
		running.NodeDown, renamed, clockWrong, addressChanged, otherAuthority,
		{Cause: aPIDUnreachable, Meaning: "Kubernetes has the node as Ready, so only apid, or the way to it, is down."},
	},
	Explains: whileDown((*state.Node).Dead),
}

func judgeAPID(c *state.Cluster, r *check.Result) {
	if c.Talos == nil {
		return
	}
	for _, endpoint := range c.Talos.Endpoints {
		r.SetBool(talosEndpointUp, endpoint.Err == nil, endpoint.Address)
	}
	renames := renames(c)
	for _, n := range c.Nodes {
		if n.APIDUp || n.APIDDown {
			r.SetBool(apidUp, n.APIDUp, n.Name)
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
	case n.Ready():
		why = aPIDUnreachable
	}
	if stage := n.Talos.Machine.Data.Stage; stage != "" && stage != state.StageRunning {
		evidence = append(evidence, "when it last answered, it was "+stage)
	}
	r.Report(APIDDown, finding.Labels{Cause: why, Node: n.Name, Subject: "apid"}, n.Target(), c.FromLocal(n.Talos.DownSince), evidence...)
}
