package main

import (
	"context"
	"errors"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/apiproxy"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

type findings = []finding.Labels

// A fault is a scenario, or something done to one of the exporter's sources.
type fault struct {
	scenario.Scenario
	// blinds names collectors that must say that they cannot look.
	blinds []string
	// unfolded are true consequences, which show while their cause is out of sight.
	unfolded findings
	// stopsAPI marks a fault during which no other can be injected or fixed.
	stopsAPI bool
}

// writesCutOff are those in flight when a server stops. A few such faults in a
// row make the real API server count failures in enough samples for a finding.
var writesCutOff = finding.Labels{Problem: "etcd_writes_failing"}

// restarts are the Talos services that the fix of a fault starts anew.
var restarts = map[string]finding.Labels{
	scenario.NodeDown.Name:         {Node: "w2"},
	scenario.KubeletImage.Name:     {Node: "w2", Subject: "kubelet"},
	scenario.KubeletCrashLoop.Name: {Node: "w1", Subject: "kubelet"},
	scenario.EtcdMemberDown.Name:   {Node: "cp3", Subject: "etcd"},
	scenario.QuorumLost.Name:       {Subject: "etcd"},
}

func allFaults(proxy *apiproxy.Proxy) (scenarios, sourceFaults []*fault) {
	for _, s := range scenario.All {
		f := &fault{Scenario: s, stopsAPI: s.Alone}
		switch s.Name {
		case scenario.EtcdMemberDown.Name:
			f.Want = f.Want.And(exporter.Want{Allowed: findings{writesCutOff}})
		case scenario.RBACDeleted.Name:
			f.unfolded = findings{{Problem: "controller_failing", Cause: cause.Forbidden, Node: "w2"}}
		}
		// A replaced node is there for good, and so is not the cluster that the others expect.
		if !s.FreshExporter && s.Name != scenario.NodeReplaced.Name {
			scenarios = append(scenarios, f)
		}
	}
	return scenarios, append(kubernetesFaults(proxy), talosFaults()...)
}

// Two faults of one source would fix each other.
const kubernetesSource, talosSource = "the Kubernetes source", "the Talos source"

func kubernetesFaults(proxy *apiproxy.Proxy) []*fault {
	blinds := []string{"mirror_pod", "cni", "rbac", "lease"}
	away := exporter.Want{Blind: true, Findings: findings{{Problem: "apiserver_down", Severity: finding.Critical}}, Allowed: findings{
		{Problem: "apiserver_down"}, {Problem: "apiserver_not_ready"}, {Problem: "cluster_endpoint_down"}, {Problem: "lease_not_renewed"},
		writesCutOff,
	}}
	set := func(faults apiproxy.Faults) scenario.Action {
		return func(context.Context, *cluster.Cluster) error {
			proxy.Set(faults)
			proxy.EndWatches()
			return nil
		}
	}
	touches := []string{kubernetesSource}
	return []*fault{
		{blinds: blinds, stopsAPI: true, Scenario: scenario.Scenario{
			Name: "apiserver-killed", Want: away, Touches: touches,
			Inject: func(_ context.Context, c *cluster.Cluster) error {
				c.APIServer.Process().Kill()
				return nil
			},
			Fix: func(ctx context.Context, c *cluster.Cluster) error {
				return errors.Join(c.Etcd.Compact(ctx), c.APIServer.Start(ctx))
			},
		}},
		{blinds: blinds, stopsAPI: true, Scenario: scenario.Scenario{
			Name: "apiserver-frozen", Want: away, Touches: touches,
			Inject: func(_ context.Context, c *cluster.Cluster) error { return c.APIServer.Process().Freeze() },
			Fix: func(ctx context.Context, c *cluster.Cluster) error {
				return errors.Join(c.APIServer.Process().Thaw(), c.APIServer.WaitReady(ctx))
			},
		}},
		{blinds: blinds, Scenario: scenario.Scenario{
			Name: "apiserver-throttling", Want: exporter.Want{Blind: true}, Touches: touches,
			Inject: set(apiproxy.Faults{RetryAfter: 2 * time.Second, Only: apiproxy.NotProbes}), Fix: set(apiproxy.Faults{}),
		}},
		// This one must change nothing at all.
		{Scenario: scenario.Scenario{
			Name: "apiserver-slow", Touches: touches,
			Inject: set(apiproxy.Faults{Delay: 300 * time.Millisecond}), Fix: set(apiproxy.Faults{}),
		}},
	}
}

func talosFaults() []*fault {
	blinds := []string{"apid", "etcd", "machine"}
	setAPID := func(state standin.APIDState, nodes ...string) scenario.Action {
		return func(_ context.Context, c *cluster.Cluster) (err error) {
			for _, name := range nodes {
				err = errors.Join(err, c.Node(name).Talos.SetAPID(state))
			}
			return err
		}
	}
	issue := func(lifetime time.Duration) scenario.Action {
		return func(_ context.Context, c *cluster.Cluster) error {
			_, err := c.WriteTalosconfig("exporter", standin.Credential{Lifetime: lifetime})
			return err
		}
	}
	down := func(node string) finding.Labels { return finding.Labels{Problem: "apid_down", Node: node} }
	all := []string{"cp1", "cp2", "cp3"}
	return []*fault{
		{Scenario: scenario.Scenario{
			Name: "talos-endpoint-frozen", Touches: []string{talosSource, "cp1"},
			Want:   exporter.Want{Findings: findings{down("cp1")}, Unseen: []string{"cp1"}},
			Inject: setAPID(standin.APIDFrozen, "cp1"), Fix: setAPID(standin.APIDUp, "cp1"),
		}},
		{blinds: blinds, Scenario: scenario.Scenario{
			Name: "talos-endpoints-down", Touches: []string{talosSource},
			Want:   exporter.Want{Allowed: findings{down("cp1"), down("cp2"), down("cp3")}, Blind: true},
			Inject: setAPID(standin.APIDDown, all...), Fix: setAPID(standin.APIDUp, all...),
		}},
		{blinds: blinds, Scenario: scenario.Scenario{
			Name: "talos-certificate-expired", Touches: []string{talosSource},
			Want:   exporter.Want{Findings: findings{{Problem: "credential_expiring", Subject: "talos"}}, Blind: true},
			Inject: issue(-time.Minute), Fix: issue(6 * time.Hour),
		}},
	}
}

// collectorOf says which collector can declare a problem unknown. One that is
// not listed must always be reported.
var collectorOf = map[finding.Problem]string{
	"mirror_pod_missing": "mirror_pod", "mirror_pod_at_risk": "mirror_pod", "mirror_pod_stale": "mirror_pod",
	"mirror_pod_orphaned": "mirror_pod", "static_pod_not_running": "mirror_pod",
	"sandbox_failing": "cni", "cni_agent_down": "cni",
	"apid_down": "apid", "service_unhealthy": "apid",
	"node_not_ready":  "node",
	"time_not_synced": "machine", "diagnostic_raised": "machine",
	"rbac_object_missing":    "rbac",
	"etcd_member_unhealthy":  "etcd",
	"manifest_not_applied":   "controller",
	"webhook_failing":        "webhook",
	"apiservice_unavailable": "apiservice",
	"lease_not_renewed":      "lease",
}
