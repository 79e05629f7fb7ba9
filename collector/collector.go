// Package collector lists the checks, which are in its folders by subject, and
// the names under which they are turned on and off.
package collector

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/collector/apiserver"
	"github.com/taloshealthexporter/talos-health-exporter/collector/controller"
	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/collector/health"
	"github.com/taloshealthexporter/talos-health-exporter/collector/hostnet"
	"github.com/taloshealthexporter/talos-health-exporter/collector/kernel"
	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/collector/node"
	"github.com/taloshealthexporter/talos-health-exporter/collector/pasted"
	"github.com/taloshealthexporter/talos-health-exporter/collector/preflight"
	"github.com/taloshealthexporter/talos-health-exporter/collector/rbac"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
	"github.com/taloshealthexporter/talos-health-exporter/collector/volume"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
)

// Checks lists every check, likely root causes first.
var Checks = slices.Concat(
	kernel.Checks, volume.Checks, hostnet.Checks, etcd.Checks, apiserver.Checks, node.Checks, staticpod.Checks, rbac.Checks, network.Checks, controller.Checks, health.Checks,
)

// Catalogue lists every problem.
var Catalogue = slices.Concat(check.CatalogueOf(Checks), pasted.Problems, preflight.Problems)

// Collector is a set of checks with a flag of its own.
type Collector struct {
	Name, Summary string
}

// All lists every collector.
var All = []Collector{
	{"mirror_pod", "Static pods: whether they run, whether Kubernetes has their mirrors, and whether it would refuse them"},
	{"cni", "Pods that cannot get a sandbox or mount a volume, and the CNI agent of each node"},
	{"rbac", "The roles, bindings and ServiceAccounts that Kubernetes, Talos and kubeadm rely on"},
	{"apid", "Each node's Talos API and services"},
	{"etcd", "etcd's members, quorum, size and alarms, through the Talos API"},
	{"node", "Nodes: versions, readiness, registration, maintenance and serving certificates"},
	{"machine", "Talos machines: stage, unmet conditions, time, diagnostics and size"},
	{"kernel", "Each Talos machine's kernel log: disks, filesystems, OOM kills, network storage, network cards and bugs"},
	{"volume", "Talos volumes that have failed, are missing or are nearly full"},
	{"network", "Each Talos machine's links, routes, firewall, node IP, VIP, KubeSpan, KubePrism, DNS, NTP and discovery"},
	{"controller", "Talos controllers that keep failing, and manifests that were never applied"},
	{"addon", "kube-proxy and CoreDNS"},
	{"apiserver", "Each kube-apiserver, the cluster's endpoint, and writes to etcd"},
	{"webhook", "Admission webhooks: their backends, and calls that fail open or closed"},
	{"apiservice", "Aggregated APIs, such as metrics.k8s.io"},
	{"lease", "The leader leases of the controller manager, the scheduler and kube-vip"},
	{"credential", "When the certificates that the exporter logs in with run out"},
	{"health", "The checks of talosctl health, each judged on its own"},
}

// Of returns the checks of the collectors.
func Of(collectors ...Collector) []*check.Check {
	return slices.DeleteFunc(slices.Clone(Checks), func(c *check.Check) bool {
		return !slices.ContainsFunc(collectors, func(collector Collector) bool { return collector.Name == c.Collector })
	})
}
