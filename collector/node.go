package collector

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var nodeCollector = Collector{
	Name:    "node",
	Summary: "Nodes: versions, readiness, registration, maintenance and serving certificates",
	Kube:    []state.Input{state.Nodes, state.ServingCSRs},
	Talos:   []state.Input{state.Machines, state.Services},
	Metrics: []*metric.Desc{nodeInfo, nodeBoot, nodeReady, nodeUnregistered, nodeMaintenance, kubeletCSRPending, versionSkew},
	collect: collectNodes,
}

const (
	// csrApprovalLimit is far more than any approver needs.
	csrApprovalLimit = 5 * time.Minute
	// csrAbandoned is twice as long as a kubelet waits before it asks again.
	csrAbandoned = 30 * time.Minute
)

func collectNodes(c *Cluster, r *Result) {
	kubeFresh := r.seeKube(c, state.Nodes)
	talosFresh := r.seeTalos(c)
	talosVersions, kubeletVersions := map[int][]string{}, map[int][]string{}
	for _, n := range c.nodes {
		if !n.kubeFresh && (!talosFresh || n.talos == nil) {
			continue
		}
		role, kubelet := "worker", ""
		if n.controlPlane() {
			role = "controlplane"
		}
		if n.kube != nil {
			kubelet = n.kube.KubeletVersion
		}
		r.set(nodeInfo, 1, n.name, n.address(), role, n.talosVersion(), kubelet)
		if n.kubeFresh && n.controlPlane() && n.kube.BootID != "" {
			r.set(nodeBoot, 1, n.name, n.kube.BootID)
		}
		talosMinor, kubeletMinor := minorOf(n.talosVersion()), minorOf(kubelet)
		talosVersions[talosMinor] = append(talosVersions[talosMinor], n.name)
		kubeletVersions[kubeletMinor] = append(kubeletVersions[kubeletMinor], n.name)

		judgeMaintenance(r, n)
		if n.kubeFresh {
			judgeReadiness(r, n)
		} else if kubeFresh && n.shouldRegister() && !n.inTransition() {
			r.set(nodeUnregistered, 1, n.name)
			r.report(labels{Problem: finding.NodeUnregistered, Node: n.name, Subject: n.name}, n.target(), noStart, "Talos runs on "+n.address()+", and Kubernetes has no Node of that name")
		}
	}
	judgeSkew(r, "talos", talosVersions)
	if kubeFresh {
		judgeSkew(r, "kubelet", kubeletVersions)
	}
	if kubeFresh && r.seeKube(c, state.ServingCSRs) {
		judgeServingCSRs(c, r)
	}
}

func (n *node) shouldRegister() bool { return n.apidUp && n.talos.Named && !n.talos.SkipsRegistration }

func judgeReadiness(r *Result, n *node) {
	r.setBool(nodeReady, n.ready(), n.name)
	kubelet, listed := n.service(kubeletService)
	// Each of these has a finding that says more.
	if n.ready() || n.dead() || n.inTransition() || n.cniNotInitialized() || (listed && !serviceRunState(kubelet).running) {
		return
	}
	cause := finding.Other
	if n.silent() {
		cause = finding.KubeletSilent
	}
	r.report(labels{Problem: finding.NodeNotReady, Cause: cause, Node: n.name, Subject: kubeletService}, n.target(), n.kube.ReadySince, n.kube.ReadyMessage)
}

var maintenanceStages = map[string]finding.Cause{
	"booting": finding.Booting, "upgrading": finding.Upgrading, "rebooting": finding.Rebooting, "shutting down": finding.ShuttingDown,
	"installing": finding.Reinstalling, "maintenance": finding.Reinstalling, "resetting": finding.Reinstalling,
}

func judgeMaintenance(r *Result, n *node) {
	about := labels{Problem: finding.NodeInMaintenance, Node: n.name}
	reported := false
	// The last stage seen stands while the node is away: that is what a reboot
	// looks like.
	if n.apidUp || n.apidDown {
		machine := n.talos.Machine.Data
		if reason, found := maintenanceStages[machine.Stage]; found {
			r.setTime(nodeMaintenance, machine.StageSince, n.name, string(reason))
			if n.inTransition() {
				about.Cause, reported = reason, true
				r.report(about, n.target(), machine.StageSince, append([]string{"its stage is " + machine.Stage}, describeUnmet(machine.Unmet)...)...)
			}
		}
	}
	if n.kubeFresh && n.kube.Cordoned {
		r.setTime(nodeMaintenance, n.kube.CordonedSince, n.name, string(finding.Cordoned))
		if !reported {
			about.Cause = finding.Cordoned
			r.report(about, n.target(), n.kube.CordonedSince, "the Node is unschedulable")
		}
	}
}

func judgeSkew(r *Result, component string, nodesByMinor map[int][]string) {
	const namedNodes = 3
	delete(nodesByMinor, 0)
	if len(nodesByMinor) == 0 {
		return
	}
	r.setBool(versionSkew, len(nodesByMinor) > 1, component)
	if len(nodesByMinor) == 1 {
		return
	}
	var evidence []string
	for _, minor := range slices.Sorted(maps.Keys(nodesByMinor)) {
		nodes := nodesByMinor[minor]
		evidence = append(evidence, fmt.Sprintf("1.%d: %s", minor, listSome(nodes, len(nodes), namedNodes)))
	}
	r.report(labels{Problem: finding.VersionSkew, Severity: finding.Info, Subject: component}, finding.Target{}, noStart, evidence...)
}

// listSome names the first few of total things.
func listSome(names []string, total, limit int) string {
	text := strings.Join(names[:min(len(names), limit)], ", ")
	if total > limit {
		text += fmt.Sprintf(" and %d more", total-limit)
	}
	return text
}

// judgeServingCSRs looks only at requests since a node's last settled one: a
// kubelet that waits asks again every 15 minutes, and leaves the old ones pending.
// Those are kept for a day and a settled one for an hour, so it must still be asking.
func judgeServingCSRs(c *Cluster, r *Result) {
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
	for _, n := range c.nodes {
		csr := oldest[n.name]
		if csr == nil || !asking[n.name] || c.Now.Sub(csr.Created) < csrApprovalLimit || n.hasDiagnostic(state.KubeletCSRDiagnostic) {
			continue
		}
		r.set(kubeletCSRPending, 1, n.name)
		r.report(labels{Problem: finding.KubeletCSRPending, Cause: finding.KubeletServingCert, Node: n.name, Subject: kubeletService},
			n.target(), csr.Created, "request "+csr.Name+" is pending")
	}
}
