package rbac

import (
	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// LackingFor gives the subject, evidence and fix of each object that a later minor
// version of Talos needs, that nothing needs yet, and that the upgrade will not make.
func LackingFor(c *state.Cluster, minor int, withControlPlane bool) (lacking []finding.Finding) {
	if minor < talosNodesMinor || newestTalos(c.Nodes) >= talosNodesMinor {
		return nil
	}
	j := rbacJudge{live: c.Kube.RBAC.Data, expected: &expectations{byKey: map[state.RBACKey]*expectation{}}}
	j.expected.add(fromTalos, false, stock.TalosNodes...)
	for _, expected := range j.expected.list {
		// A control plane creates what is missing as it boots, and repairs nothing.
		if fault := j.judge(expected); fault != nil && !fault.harmless && (fault.problem != ObjectMissing || !withControlPlane) {
			fault.cause = controlPlaneBehind
			lacking = append(lacking, finding.Finding{Labels: finding.Labels{Subject: refOf(expected.RBACKey)}, Evidence: fault.evidence, Fix: rbacFix(c, expected, fault)})
		}
	}
	return lacking
}
