// Package network checks what a pod needs to start: CNI agents, sandboxes, mounts, kube-proxy and CoreDNS.
package network

import "github.com/taloshealthexporter/talos-health-exporter/internal/check"

// Checks lists them, likely root causes first.
var Checks = []*check.Check{
	agentCheck,
	sandboxCheck,
	addonCheck, forwardingCheck, loadBalancerCheck,
	mountCheck,
}
