package collector

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var leaseCollector = Collector{
	Name:    "lease",
	Summary: "The leader leases of the controller manager, the scheduler and kube-vip",
	Kube:    []state.Input{state.Leases, state.Nodes, state.MirrorPods, state.Kubeadm},
	Metrics: []*metric.Desc{leaseRenewed, leaseFlapping, leaseTransitions},
	collect: collectLeases,
}

const (
	kubeVIPLease = "plndr-cp-lock"
	// leaseGrace allows for a successor's retry period, and for the watch.
	leaseGrace = 5 * time.Second
	// abandonedAfter is when a lease that nothing calls for is taken to be left
	// over from something uninstalled.
	abandonedAfter = 24 * time.Hour
)

// LeaseKeys returns the leases that the configuration adds.
func LeaseKeys(cfg *config.Config) []state.LeaseKey {
	var keys []state.LeaseKey
	for _, lease := range cfg.Expect.Leases {
		keys = append(keys, state.LeaseKey{Namespace: lease.Namespace, Name: lease.Name})
	}
	return keys
}

func collectLeases(c *Cluster, r *Result) {
	if !r.needKube(c, state.Leases, state.Nodes, state.MirrorPods, state.Kubeadm) {
		return
	}
	leases := map[state.LeaseKey]*state.Lease{}
	for _, lease := range c.Kube.Leases.Data {
		leases[lease.LeaseKey] = lease
	}
	keys := LeaseKeys(c.Config)
	runsKubeVIP := slices.ContainsFunc(c.Kube.MirrorPods.Data, func(pod *state.MirrorPod) bool { return pod.StaticPod == "kube-vip" })
	for _, name := range []string{"kube-controller-manager", "kube-scheduler", kubeVIPLease} {
		key := state.LeaseKey{Namespace: metav1.NamespaceSystem, Name: name}
		lease := leases[key]
		// kube-vip's lease can have another name, and in BGP mode there is none.
		required := c.isTalos() || c.isKubeadm()
		if name == kubeVIPLease {
			required = runsKubeVIP && lease != nil
		} else if c.holdsNoElection(name) {
			continue
		}
		if (required || (lease != nil && lease.Silence < abandonedAfter)) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if !matchesNamespaced(c.Config.Ignore.Leases, key.Namespace, key.Name) {
			judgeLease(c, r, key, leases[key])
		}
	}
}

// holdsNoElection reports that every control plane is seen to run the component
// without an election, or not to be meant to run it.
func (c *Cluster) holdsNoElection(component string) bool {
	mirrors := c.mirrorsByNode()
	for _, n := range c.controlPlanes {
		pods := c.staticPodsOf(n, mirrors[n.name])
		i := slices.IndexFunc(pods, func(pod *staticPod) bool { return pod.core() && pod.name == component })
		if i < 0 {
			// Talos lists none of the three while etcd is down.
			rendered := slices.ContainsFunc(pods, func(pod *staticPod) bool { return pod.core() && pod.wanted != nil })
			if !rendered {
				return false
			}
		} else if !slices.Contains(pods[i].mainContainer().Args, state.NoElection) {
			return false
		}
	}
	return len(c.controlPlanes) > 0
}

func judgeLease(c *Cluster, r *Result, key state.LeaseKey, lease *state.Lease) {
	about := labels{Problem: finding.LeaseNotRenewed, Subject: key.Namespace + "/" + key.Name}
	target := finding.Target{Namespace: key.Namespace, Name: key.Name}
	renewed := false
	switch {
	case lease == nil:
		about.Cause = finding.LeaseUnheld
		r.report(about, target, noStart, "the Lease does not exist")
	case lease.Holder == "":
		about.Cause = finding.LeaseUnheld
		r.report(about, target, lease.Renewed, "the Lease has no holder")
	case lease.Silence > lease.Duration+leaseGrace:
		about.Cause = finding.HolderSilent
		r.report(about, target, lease.Renewed, fmt.Sprintf("%s has held it for longer than its %s without renewing", lease.Holder, lease.Duration))
	default:
		renewed = true
	}
	r.setBool(leaseRenewed, renewed, key.Namespace, key.Name)
	if lease == nil {
		return
	}
	flapping := lease.RecentTransitions >= c.Config.Thresholds.LeaseTransitions
	r.set(leaseTransitions, float64(lease.Transitions), key.Namespace, key.Name)
	r.setBool(leaseFlapping, flapping, key.Namespace, key.Name)
	if flapping {
		r.report(labels{Problem: finding.LeaseFlapping, Subject: about.Subject}, target, noStart,
			fmt.Sprintf("%d changes of leader in %s; now %s", lease.RecentTransitions, state.LeaseWindow, cmp.Or(lease.Holder, "nobody"))).Count = lease.RecentTransitions
	}
}
