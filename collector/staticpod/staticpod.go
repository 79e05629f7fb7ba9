// Package staticpod checks static pods: whether they run, whether Kubernetes has
// their mirrors, and whether it would refuse them.
package staticpod

import "github.com/taloshealthexporter/talos-health-exporter/internal/check"

// Checks lists them, likely root causes first.
var Checks = []*check.Check{
	runningCheck,
	mirrorCheck,
	loggedMirrorCheck,
	riskCheck,
}
