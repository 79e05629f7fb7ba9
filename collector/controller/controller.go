// Package controller checks Talos's controllers, and the manifests that they apply.
package controller

import "github.com/taloshealthexporter/talos-health-exporter/internal/check"

// Checks lists them, likely root causes first.
var Checks = []*check.Check{
	manifestCheck,
	failingCheck,
}
