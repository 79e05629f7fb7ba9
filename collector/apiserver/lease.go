package apiserver

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var leaseCheck = &check.Check{
	Collector: "lease",
	Needs:     []state.Input{state.Leases, state.Nodes, state.MirrorPods, state.Kubeadm},
	Uses:      []state.Input{state.StaticPods, state.Services},
	Gauges:    []*metric.Desc{leaseRenewed, leaseFlapping, leaseTransitions},
	Problems:  []*check.Problem{LeaseNotRenewed, LeaseFlapping},
	Judge:     judgeLeases,

	Alerts: []check.Alert{{
		Name:        "TalosLeaseNotRenewed",
		Summary:     "A leader lease is not being renewed.",
		Description: "Nothing holds lease {object_namespace}/{lease}, so the work of its leader is not done.",
		Labels:      []check.Label{check.ByNamespace, check.ByName("lease")},
		Next:        "kubectl -n {namespace} get lease {name} -o yaml",
		Problems:    []*check.Problem{LeaseNotRenewed},
		For:         5 * time.Minute,
		MutedBy:     check.ClusterMutes,
		Guide: check.Guide{
			Meaning: "A leader lease has run out, and no candidate has taken it, although the API server works.",
			Names:   leaseNames,
			Fix:     "Bring one candidate up. It takes the lease within seconds, and the lease itself needs no repair.",
			Proof:   finding.Step{Say: "The lease has a holder, and the time moves on between two runs.", Run: "kubectl -n {namespace} get lease {name} -o jsonpath='{.spec.holderIdentity} {.spec.renewTime}'"},
		},
	}, {
		// The wait outlasts state.LeaseWindow, so that one burst of changes fires nothing.
		Name:        "TalosLeaseFlapping",
		Summary:     "A leader keeps changing.",
		Description: "The holder of lease {object_namespace}/{lease} keeps changing.",
		Labels:      []check.Label{check.ByNamespace, check.ByName("lease")},
		Next:        "kubectl -n {namespace} get lease {name} -o yaml",
		Problems:    []*check.Problem{LeaseFlapping},
		For:         15 * time.Minute,
		MutedBy:     check.ClusterMutes,
		ExplainedBy: []check.Explanation{{Alert: "TalosEtcdSlow"}, {Alert: "TalosEtcdWritesFailing"}},
		Warmup:      5 * time.Minute,
		Guide: check.Guide{
			Meaning: "The lease keeps changing hands, for longer than a rolling upgrade explains, and writes to etcd are not known to be slow.",
			Names:   leaseNames,
			Fix:     "Fix what makes the leader exit: too little CPU or memory, or a poor path to the API server. Longer lease timeouts only hide it.",
			Proof:   finding.Step{Say: "The count stands still for ten minutes.", Run: "kubectl -n {namespace} get lease {name} -o jsonpath='{.spec.leaseTransitions}'"},
		},
	}},
}

const leaseNames = "NAMESPACE and NAME are those of the lease."

var (
	leaseLabels      = []string{"object_namespace", "lease"}
	leaseRenewed     = metric.Gauge("lease_renewed", "1 when the leader lease is held and has not run out.", leaseLabels...)
	leaseFlapping    = metric.Gauge("lease_flapping", "1 when the leader has changed too often in the last ten minutes.", leaseLabels...)
	leaseTransitions = metric.Counter("lease_transitions_total", "Changes of leader, as the lease counts them.", leaseLabels...)
)

const (
	leaseUnheld  finding.Cause = "lease_unheld"
	holderSilent finding.Cause = "holder_silent"
)

var LeaseNotRenewed = &check.Problem{
	ID:     "lease_not_renewed",
	Title:  "A leader lease is not being renewed",
	Impact: "Nothing does that leader's work: scheduling pods, running controllers, or holding the VIP.",
	Steps:  readLease,
	Causes: []finding.CauseEntry{
		{Cause: leaseUnheld, Meaning: "The lease is absent or was released, and no candidate has taken it."},
		{Cause: holderSilent, Meaning: "Its holder stopped renewing it, and no other candidate has taken over."},
	},
	Family: cause.ContainerMessage, Only: cause.OfCandidates,
}

var LeaseFlapping = &check.Problem{
	ID:     "lease_flapping",
	Title:  "A leader keeps changing",
	Impact: "Work stops at each change, while the new leader starts.",
	Steps:  append([]finding.Step{{Say: "Leaders that cannot renew in time step down, so look for slow etcd writes first."}}, readLease...),
	Family: cause.ContainerMessage, Only: []finding.Cause{cause.OOMKilled, cause.EtcdDiskSlow},
}

var readLease = []finding.Step{
	{Say: "See who held the lease last.", Run: "kubectl -n {namespace} get lease {name} -o yaml"},
	{Say: "Find the candidates, then read the previous log of one that has restarted.", Run: "kubectl -n {namespace} get pods -o wide"},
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

func judgeLeases(c *state.Cluster, r *check.Result) {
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
		required := c.IsTalos() || c.IsKubeadm()
		if name == kubeVIPLease {
			required = runsKubeVIP && lease != nil
		} else if holdsNoElection(c, name) {
			continue
		}
		if (required || (lease != nil && lease.Silence < abandonedAfter)) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if !c.Config.Ignore.Leases.MatchObject(key.Namespace, key.Name) {
			judgeLease(c, r, key, leases[key])
		}
	}
}

// holdsNoElection reports that every control plane is seen to run the component
// without an election, or not to be meant to run it.
func holdsNoElection(c *state.Cluster, component string) bool {
	for _, n := range c.ControlPlanes {
		pods := c.StaticPodsOf(n)
		i := slices.IndexFunc(pods, func(pod *state.NodePod) bool { return pod.Core() && pod.Name == component })
		if i < 0 {
			// Talos lists none of the three while etcd is down.
			rendered := slices.ContainsFunc(pods, func(pod *state.NodePod) bool { return pod.Core() && pod.Wanted != nil })
			if !rendered {
				return false
			}
		} else if !slices.Contains(pods[i].MainContainer().Args, state.NoElection) {
			return false
		}
	}
	return len(c.ControlPlanes) > 0
}

func judgeLease(c *state.Cluster, r *check.Result, key state.LeaseKey, lease *state.Lease) {
	about := finding.Labels{Subject: key.Namespace + "/" + key.Name}
	target := finding.Target{Namespace: key.Namespace, Name: key.Name}
	var lapse running.State
	switch {
	case lease == nil:
		lapse = running.State{Cause: leaseUnheld, Evidence: "the Lease does not exist"}
	case lease.Holder == "":
		lapse = running.State{Cause: leaseUnheld, Evidence: "the Lease has no holder", Since: lease.Renewed}
	case lease.Silence > lease.Duration+leaseGrace:
		lapse = running.State{Cause: holderSilent, Evidence: fmt.Sprintf("%s has held it for longer than its %s without renewing", lease.Holder, lease.Duration), Since: lease.Renewed}
	}
	renewed := lapse.Cause == ""
	if !renewed {
		lapsed, target := about, target
		lapsed.Cause = lapse.Cause
		if n, why := whyNoCandidate(c, r, key, lapse.Since); n != nil {
			lapsed.Cause, lapse.Logged, target = why.Cause, n.Name+": "+why.Logged, n.TargetObject(key.Namespace, key.Name)
		}
		r.Report(LeaseNotRenewed, lapsed, target, lapse.Since, lapse.Evidence, lapse.Logged)
	}
	r.SetBool(leaseRenewed, renewed, key.Namespace, key.Name)
	if lease == nil {
		return
	}
	flapping := lease.RecentTransitions >= c.Config.Thresholds.LeaseTransitions
	r.Set(leaseTransitions, float64(lease.Transitions), key.Namespace, key.Name)
	r.SetBool(leaseFlapping, flapping, key.Namespace, key.Name)
	if flapping {
		n, why := whyFlapping(c, r, key)
		if about.Cause = why.Cause; n != nil {
			target = n.TargetObject(key.Namespace, key.Name)
		}
		r.Report(LeaseFlapping, about, target, check.NoStart,
			fmt.Sprintf("%d changes of leader in %s; now %s", lease.RecentTransitions, state.LeaseWindow, cmp.Or(lease.Holder, "nobody")), why.Logged).Count = lease.RecentTransitions
	}
}

// whyFlapping is for candidates that are mostly up, and so have no finding of their own.
func whyFlapping(c *state.Cluster, r *check.Result, key state.LeaseKey) (*state.Node, running.State) {
	for _, n := range c.ControlPlanes {
		for _, pod := range c.StaticPodsOf(n) {
			if pod.Namespace == key.Namespace && pod.Name == key.Name && running.KilledSince(pod, c.Now.Add(-state.LeaseWindow)) {
				return n, running.State{Cause: cause.OOMKilled, Logged: "its last run on " + n.Name + " ended as OOMKilled"}
			}
		}
	}
	if member, sync := running.SlowDisk(c, r, nil); member != nil {
		return member, running.State{Cause: cause.EtcdDiskSlow, Logged: "etcd on " + member.Name + ": " + sync.Message}
	}
	return nil, running.State{}
}

// whyNoCandidate reads the logs of the control-plane pods that run, and could take the lease.
func whyNoCandidate(c *state.Cluster, r *check.Result, key state.LeaseKey, since time.Time) (teller *state.Node, why running.State) {
	for _, n := range c.ControlPlanes {
		run := running.FollowCorePod(c, r, n, key.Name, since)
		if teller == nil && key.Namespace == metav1.NamespaceSystem && slices.Contains(cause.OfCandidates, run.Cause) {
			teller, why = n, run
		}
	}
	return teller, why
}
