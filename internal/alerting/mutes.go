package alerting

import (
	"iter"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	// settleTime is how long pods take to recover on a node that is back.
	settleTime = 2 * time.Minute
	// joinTime is how long a new node may take to pull its CNI agent.
	joinTime = 5 * time.Minute
	// startTime is how long a cluster takes to start.
	startTime = 10 * time.Minute
	// aftermath is how long after a mute a brief fault is put down to its reason.
	aftermath = time.Minute
)

// Mute is a reason that is in force.
type Mute struct {
	Reason check.Mute
	// Node is empty for the whole cluster.
	Node  string
	Since time.Time
}

type muteKey struct {
	reason check.Mute
	node   string
}

// mutes works out which reasons are in force.
type mutes struct {
	now, before time.Time
	machines    machines
	budgets     map[muteKey]*budget
	inForce     map[muteKey]time.Time
	// lastInForce also has, under no node, the maintenance of any.
	lastInForce map[muteKey]time.Time
}

func newMutes() *mutes {
	return &mutes{budgets: map[muteKey]*budget{}, inForce: map[muteKey]time.Time{}, lastInForce: map[muteKey]time.Time{}}
}

// update takes the reasons that the nodes show, and those that faults give.
func (m *mutes) update(now time.Time, c *state.Cluster, tracks []*track) {
	m.before, m.now = m.now, now
	clear(m.inForce)
	for _, t := range tracks {
		if t.Mutes != 0 && (t.present || t.held) {
			key := muteKey{t.Mutes, t.node}
			m.charge(key, now, 0)
			// Once someone has been told of the outage, its consequences are no news.
			if t.held || now.Sub(t.presentSince) >= t.For {
				m.inForce[key] = t.presentSince
			}
		}
	}
	m.readNodes(c)

	for key, b := range m.budgets {
		if b.allows(now) {
			m.inForce[key] = b.latest().from
		} else if !b.holds(now.Add(-muteWindow)) {
			delete(m.budgets, key)
			delete(m.lastInForce, key)
		}
	}
	for key := range m.inForce {
		if m.lastInForce[key] = now; key.reason == check.Maintenance {
			m.lastInForce[muteKey{reason: check.Maintenance}] = now
		}
	}
}

func (m *mutes) readNodes(c *state.Cluster) {
	var controlPlanes, restarted, steady int
	isNew := func(n *state.Node) bool { return n.Kube == nil || c.Now.Sub(n.Kube.Created).Abs() < joinTime }
	established := slices.ContainsFunc(c.Nodes, func(n *state.Node) bool { return !isNew(n) })
	for n, machine := range m.machines.observe(m.now, c) {
		if since := machine.maintenanceSince(); !since.IsZero() {
			m.charge(muteKey{check.Maintenance, n.Name}, since, settleTime)
		}
		switch {
		case n.CNINotInitialized():
			if established && isNew(n) {
				m.charge(muteKey{check.Joining, n.Name}, m.now, 0)
			}
		case n.KubeFresh && !n.Ready() && !n.APIDUp && !n.APIDDown:
			// Without Talos, this is the only sign that a node is down, and of its reboot.
			m.charge(muteKey{check.NodeDown, n.Name}, m.now, settleTime)
		}
		if n.ControlPlane() {
			controlPlanes++
			if m.now.Sub(machine.restarted) < startTime {
				restarted++
			} else if n.APIDUp || n.Ready() {
				steady++
			}
		}
	}
	// The first to boot is all that can be seen of a cluster that lost its power.
	if restarted > 0 && (restarted*2 >= controlPlanes || (steady == 0 && c.Fresh(state.Services))) {
		m.charge(muteKey{reason: check.ColdStart}, m.now, 0)
	}
}

func (m *mutes) charge(key muteKey, from time.Time, tail time.Duration) {
	b := m.budgets[key]
	if b == nil {
		b = &budget{}
		m.budgets[key] = b
	}
	b.charge(m.now, from, tail, b.holds(m.before))
}

// keys yields each of the reasons, as it applies to a node.
func keys(reasons check.Mute, node string) iter.Seq[muteKey] {
	return func(yield func(muteKey) bool) {
		for reason := check.Maintenance; reason <= check.APIOutage; reason <<= 1 {
			key := muteKey{reason, node}
			if reason&check.ClusterMutes != 0 {
				key.node = ""
			}
			if reasons&reason != 0 && !yield(key) {
				return
			}
		}
	}
}

// covers reports whether one of the reasons is in force for a node. A limit shortens maintenance.
func (m *mutes) covers(reasons check.Mute, node string, limit time.Duration) bool {
	for key := range keys(reasons, node) {
		if since, muted := m.inForce[key]; muted && (limit == 0 || key.reason != check.Maintenance || m.now.Sub(since) < limit) {
			return true
		}
	}
	return false
}

// excuses reports that a fault that begins now probably comes of a mute's reason.
// One of no node can come of any node's maintenance, as when a drain moves a webhook.
func (m *mutes) excuses(reasons check.Mute, node string) bool {
	if node == "" {
		reasons |= check.Maintenance
	}
	for key := range keys(reasons, node) {
		if m.now.Sub(m.lastInForce[key]) <= aftermath {
			return true
		}
	}
	return false
}
