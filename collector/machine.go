package collector

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var machineCollector = Collector{
	Name:    "machine",
	Summary: "Talos machines: stage, unmet conditions, time, diagnostics and size",
	Kube:    []state.Input{state.Nodes},
	Talos:   []state.Input{state.Machines},
	Metrics: []*metric.Desc{machineStage, machineBoot, machineConditionUnmet, machineTimeSynced, machineDiagnostic, machineUndersized},
	collect: collectMachines,
}

const stageRunning = "running"

func collectMachines(c *Cluster, r *Result) {
	if !r.needTalos(c) {
		return
	}
	for _, n := range r.reachable(c.nodes) {
		if r.readable(n, "machine status", n.talos.Machine.Err()) {
			judgeMachineStatus(c, r, n)
		}
		if r.readable(n, "time", n.talos.TimeSynced.Err()) {
			r.setBool(machineTimeSynced, n.talos.TimeSynced.Data, n.name)
			if !n.talos.TimeSynced.Data {
				r.report(labels{Problem: finding.TimeNotSynced, Node: n.name, Subject: "time"}, n.target(), noStart, "Talos has not synchronised the clock")
			}
		}
		if r.readable(n, "diagnostics", n.talos.Diagnostics.Err()) {
			judgeDiagnostics(c, r, n)
		}
		for _, size := range []nodeSize{n.memorySize(), n.diskSize()} {
			if !size.exempt && r.readable(n, size.resource, size.err) && size.has < size.needs {
				r.set(machineUndersized, 1, n.name, size.resource)
				r.report(labels{Problem: finding.NodeUndersized, Node: n.name, Subject: size.resource}, n.target(), noStart,
					fmt.Sprintf("it has %s of %s, and needs %s", mebibytes(size.has), size.resource, mebibytes(size.needs)))
			}
		}
	}
}

func judgeMachineStatus(c *Cluster, r *Result, n *node) {
	machine := n.talos.Machine.Data
	r.set(machineStage, 1, n.name, strings.ReplaceAll(machine.Stage, " ", "_"))
	r.setTime(machineBoot, machine.Booted, n.name)
	for _, condition := range machine.Unmet {
		r.set(machineConditionUnmet, 1, n.name, condition.Name)
		// Each of these has a finding that says more.
		covered := slices.Contains([]string{"time", "services", "staticPods"}, condition.Name) || (condition.Name == "nodeReady" && c.Kube != nil)
		if !covered && !n.inTransition() {
			r.report(labels{Problem: finding.MachineNotReady, Node: n.name, Subject: condition.Name}, n.target(), noStart, condition.Reason)
		}
	}
}

func describeUnmet(conditions []state.Condition) []string {
	var lines []string
	for _, condition := range conditions {
		lines = append(lines, "waiting for "+condition.Name+": "+condition.Reason)
	}
	return lines
}

func judgeDiagnostics(c *Cluster, r *Result, n *node) {
	for _, diagnostic := range c.diagnosticsOf(n) {
		cause := finding.Other
		switch diagnostic.ID {
		case state.KubeletCSRDiagnostic:
			cause = finding.KubeletServingCert
		case "address-overlap":
			cause = finding.AddressOverlap
		}
		r.set(machineDiagnostic, 1, n.name, diagnostic.ID)
		r.report(labels{Problem: finding.DiagnosticRaised, Cause: cause, Node: n.name, Subject: diagnostic.ID}, n.target(), diagnostic.Since,
			append([]string{diagnostic.Message}, diagnostic.Details...)...)
	}
}

func (c *Cluster) diagnosticsOf(n *node) []state.Diagnostic {
	return slices.DeleteFunc(slices.Clone(n.talos.Diagnostics.Data), func(diagnostic state.Diagnostic) bool {
		return c.Config.Ignore.Diagnostics.Match(diagnostic.ID)
	})
}

func (n *node) hasDiagnostic(id string) bool {
	return n.apidUp && n.talos.Diagnostics.Err() == nil &&
		slices.ContainsFunc(n.talos.Diagnostics.Data, func(diagnostic state.Diagnostic) bool { return diagnostic.ID == id })
}

// nodeSize sets a resource against the minimum of talosctl health.
type nodeSize struct {
	resource   string
	has, needs uint64
	err        error
	// exempt is set for a container, which has its host's sizes.
	exempt bool
}

func (n *node) memorySize() nodeSize {
	read := n.talos.MemoryBytes
	size := nodeSize{resource: "memory", has: read.Data, needs: 874 << 20, err: read.Err(), exempt: n.talos.Version.Data.Container}
	if n.controlPlane() {
		size.needs = 1698 << 20
	}
	return size
}

func (n *node) diskSize() nodeSize {
	read := n.talos.Disk
	size := nodeSize{resource: "disk", has: read.Data.Bytes, needs: 3932 << 20, err: read.Err(), exempt: n.talos.Version.Data.Container}
	if read.Data.Filesystem {
		size.needs = 4744 << 20
	}
	return size
}
