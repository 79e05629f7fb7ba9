// Package node checks each machine: its Talos API, services and stage, and its Kubernetes Node.
package node

import "github.com/taloshealthexporter/talos-health-exporter/internal/check"

// Checks lists them, likely root causes first.
var Checks = []*check.Check{
	apidCheck,
	timeCheck,
	serviceCheck,
	readyCheck,
	registrationCheck,
	cloudCheck,
	pressureCheck,
	oomLoopCheck,
	machineCheck,
	diagnosticCheck,
	kubeletCSRCheck,
	stuckCheck,
	maintenanceCheck,
	sizeCheck,
	versionCheck,
}
