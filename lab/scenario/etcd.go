package scenario

import (
	"context"
	"errors"

	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

// EtcdMemberDown kills one real member of three.
var EtcdMemberDown = Scenario{
	Name:   "etcd-member-down",
	Story:  "etcd dies on cp3. The cluster works, and cannot lose another member.",
	Inject: func(ctx context.Context, c *cluster.Cluster) error { return c.KillEtcdMember(ctx, c.Node("cp3").Etcd) },
	Fix:    restartEtcd,
	Want: exporter.Want{
		Findings: findings{{Problem: "etcd_member_unhealthy", Node: "cp3"}},
		Gauges: gauges{
			{Name: "etcd_member_healthy", Labels: labels{"node": "cp3"}, Sum: 0},
			{Name: "etcd_member_healthy", Sum: 2},
			{Name: "etcd_failure_tolerance", Sum: 0},
			{Name: "service_healthy", Labels: labels{"node": "cp3", "talos_service": "etcd"}, Sum: 0},
			failing("etcd_healthy"),
		},
		Unseen: []string{"cp3"},
	},
	WithoutTalos: &exporter.Want{},
	Touches:      []string{"etcd", "cp3"},
}

// QuorumLost takes the real API server's storage away.
var QuorumLost = Scenario{
	Name:  "quorum-lost",
	Story: "etcd dies on cp2 and cp3. Talos still has kube-apiserver as Ready.",
	Inject: func(_ context.Context, c *cluster.Cluster) error {
		c.Node("cp2").Etcd.Kill()
		c.Node("cp3").Etcd.Kill()
		return nil
	},
	Fix: restartEtcd,
	Want: exporter.Want{
		Findings: findings{{Problem: "etcd_quorum_lost", Severity: finding.Critical}},
		Allowed: findings{
			{Problem: "etcd_member_unhealthy"}, {Problem: "apiserver_not_ready"}, {Problem: "cluster_endpoint_down"},
			{Problem: "lease_not_renewed"}, {Problem: "etcd_writes_failing"}, {Problem: "etcd_slow"},
		},
		Gauges: gauges{{Name: "etcd_has_quorum", Sum: 0}, {Name: "etcd_member_healthy", Sum: 0}, {Name: "apid_up", Sum: 5}},
		Blind:  true,
	},
	Alone: true,
}

func restartEtcd(ctx context.Context, c *cluster.Cluster) (err error) {
	for _, n := range c.ControlPlanes() {
		err = errors.Join(err, n.Etcd.Launch(ctx))
	}
	if err != nil {
		return err
	}
	if err := c.Etcd.WaitHealthy(ctx); err != nil {
		return err
	}
	return c.APIServer.WaitReady(ctx)
}

// noSpaceAlarm is raised by each member that meets a write before it hears of another's alarm.
var noSpaceAlarm = finding.Labels{Problem: "etcd_alarm", Severity: finding.Critical, Cause: cause.EtcdNoSpace}

// NoSpace fills real etcd until it raises the alarm.
var NoSpace = Scenario{
	Name:   "etcd-nospace",
	Story:  "etcd outgrows its quota and takes no more writes. Its service stays healthy.",
	Inject: func(ctx context.Context, c *cluster.Cluster) error { return c.Etcd.Fill(ctx) },
	Fix:    func(ctx context.Context, c *cluster.Cluster) error { return c.Etcd.Reclaim(ctx) },
	Want: exporter.Want{
		Findings: findings{noSpaceAlarm},
		Allowed: findings{
			noSpaceAlarm, {Problem: "etcd_space_low"},
			{Problem: "etcd_writes_failing"}, {Problem: "lease_not_renewed"},
		},
		Gauges: gauges{{Name: "service_healthy", Labels: labels{"talos_service": "etcd"}, Sum: 3}},
	},
	Alone: true,
}

// NodeReplaced leaves two members named cp3, one of them dead.
var NodeReplaced = Scenario{
	Name:  "node-replaced",
	Story: "cp3 is replaced by a new machine of the same name, and the old one's etcd member is left behind.",
	Inject: onNode("cp3", func(ctx context.Context, n *cluster.Node) error {
		_, err := n.Replace(ctx)
		return err
	}),
	Fix: func(ctx context.Context, c *cluster.Cluster) (err error) {
		for _, m := range c.Etcd.Members() {
			if c.Node(m.Name).Etcd != m {
				err = errors.Join(err, c.Etcd.Remove(ctx, m))
			}
		}
		return err
	},
	Want: exporter.Want{
		Findings: findings{{Problem: "etcd_member_without_node", Cause: "node_replaced"}},
		Gauges: gauges{
			{Name: "etcd_member_without_node", Labels: labels{"member_name": "cp3"}, Sum: 1},
			{Name: "etcd_member_healthy", Labels: labels{"node": "cp3"}, Sum: 1},
			{Name: "etcd_failure_tolerance", Sum: 0},
			{Name: "apid_up", Sum: 5},
		},
	},
	Alone: true,
}

// NotBootstrapped is a new cluster's state, and so is for an exporter that
// starts after it: one that has seen etcd work knows better.
var NotBootstrapped = Scenario{
	Name:   "not-bootstrapped",
	Story:  "Nobody has run `talosctl bootstrap`, so there is no etcd and no Kubernetes, and calls to etcd hang.",
	Inject: func(ctx context.Context, c *cluster.Cluster) error { return setBootstrapped(ctx, c, false) },
	Fix:    func(ctx context.Context, c *cluster.Cluster) error { return setBootstrapped(ctx, c, true) },
	Want: exporter.Want{
		Findings: findings{
			{Problem: "etcd_member_unhealthy", Cause: "not_bootstrapped", Node: "cp1"},
			{Problem: "etcd_member_unhealthy", Cause: "not_bootstrapped", Node: "cp2"},
			{Problem: "etcd_member_unhealthy", Cause: "not_bootstrapped", Node: "cp3"},
		},
		Allowed: findings{{Problem: "apiserver_down"}, {Problem: "cluster_endpoint_down"}, {Problem: "node_in_maintenance", Cause: "booting"}},
		Blind:   true,
	},
	Alone: true, FreshExporter: true,
}

func setBootstrapped(ctx context.Context, c *cluster.Cluster, bootstrapped bool) (err error) {
	stage := runtime.MachineStageRunning
	if bootstrapped {
		err = c.Endpoint.Start()
	} else {
		stage = runtime.MachineStageBooting
		c.Endpoint.Stop()
	}
	for _, n := range c.ControlPlanes() {
		err = errors.Join(err, n.AttachEtcd(bootstrapped), n.SetInstanceRunning(ctx, bootstrapped))
		n.Talos.SetStage(stage)
	}
	return errors.Join(err, c.Sync(ctx))
}
