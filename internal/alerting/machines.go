package alerting

import (
	"iter"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// catchUpTime is how long a new process takes to read what began before it did.
const catchUpTime = time.Minute

// machines dates each node's boots and maintenance. A node's clock can be hours
// out, so what it says is believed only of a time before this process could
// see for itself, and then only to make a mute shorter.
type machines struct {
	started time.Time
	byName  map[string]*machine
}

// machine holds times on the exporter's clock.
type machine struct {
	// restarted is when it last booted, or began to go down.
	restarted time.Time
	// leftRunning and cordoned are zero unless it is in that state.
	leftRunning, cordoned time.Time
	seen                  time.Time

	stage, bootID string
	booted        time.Time
	podsRead      bool
}

func (m *machines) observe(now time.Time, c *state.Cluster) iter.Seq2[*state.Node, *machine] {
	if m.byName == nil {
		m.started, m.byName = now, map[string]*machine{}
	}
	// local is zero for a time that is unknown, or yet to come.
	local := func(claimed time.Time) time.Time {
		if claimed.IsZero() || claimed.After(c.Now) {
			return time.Time{}
		}
		return now.Add(claimed.Sub(c.Now))
	}
	return func(yield func(*state.Node, *machine) bool) {
		for _, n := range c.Nodes {
			known := m.byName[n.Name]
			if known == nil {
				known = &machine{}
				m.byName[n.Name] = known
			}
			known.seen = now
			known.readBoot(now, c, n, local)
			stage, since := known.stageOf(n)
			if since = local(since); since.IsZero() || now.Sub(m.started) > catchUpTime {
				since = now
			}
			known.enter(stage, since)
			known.readCordon(now, n, local)
			if !yield(n, known) {
				return
			}
		}
		for name, known := range m.byName {
			if now.Sub(known.seen) > muteWindow {
				delete(m.byName, name)
			}
		}
	}
}

// stageOf returns the last stage that was seen, which stands while the node is
// away: that is what a reboot looks like.
func (m *machine) stageOf(n *state.Node) (stage string, since time.Time) {
	switch {
	case n.Talos != nil && n.Talos.Machine.Data.Stage != "":
		return n.Talos.Machine.Data.Stage, n.Talos.Machine.Data.StageSince
	case n.ShutDown():
		return "shutting down", n.Kube.ReadySince
	case n.Ready():
		return "", time.Time{}
	}
	return m.stage, time.Time{}
}

func (m *machine) enter(stage string, since time.Time) {
	switch stage {
	case "", "unknown", "running":
		m.leftRunning = time.Time{}
	case m.stage:
	default:
		m.leftRunning, m.restarted = since, since
	}
	m.stage = stage
}

func (m *machine) readCordon(now time.Time, n *state.Node, local func(time.Time) time.Time) {
	switch {
	case n.Kube == nil || !n.Kube.Cordoned:
		m.cordoned = time.Time{}
	case m.cordoned.IsZero():
		// The API server dated this, and not the node.
		if m.cordoned = local(n.Kube.CordonedSince); m.cordoned.IsZero() {
			m.cordoned = now
		}
	}
}

func (m *machine) readBoot(now time.Time, c *state.Cluster, n *state.Node, local func(time.Time) time.Time) {
	if !n.ControlPlane() {
		return
	}
	if n.Talos != nil && !n.Talos.Machine.Data.Booted.IsZero() {
		booted := n.Talos.Machine.Data.Booted
		if m.booted.IsZero() {
			m.restarted = local(booted)
		} else if booted.Sub(m.booted).Abs() > time.Minute {
			// The kernel's boot time moves with each correction of the clock.
			m.restarted = now
		}
		m.booted = booted
		return
	}
	if !n.KubeFresh {
		return
	}
	if m.bootID != "" && m.bootID != n.Kube.BootID {
		m.restarted = now
	}
	m.bootID = n.Kube.BootID
	// An exporter that went down with the cluster knows no earlier boot ID.
	if !m.podsRead && c.Kube.MirrorPods.Fresh() && m.restarted.IsZero() {
		m.podsRead = true
		if started := oldestPodChange(c, n); started.Sub(n.Kube.Created) > startTime {
			m.restarted = local(started)
		}
	}
}

// oldestPodChange is a time since which each static pod of the node has become ready, or ceased to be.
func oldestPodChange(c *state.Cluster, n *state.Node) (oldest time.Time) {
	for _, pod := range c.Kube.MirrorPods.Data {
		if pod.Node == n.Name && (oldest.IsZero() || pod.Health.Since.Before(oldest)) {
			oldest = pod.Health.Since
		}
	}
	return oldest
}

// maintenanceSince is zero for a node that is not in maintenance.
func (m *machine) maintenanceSince() time.Time {
	if m.cordoned.IsZero() || (!m.leftRunning.IsZero() && m.leftRunning.Before(m.cordoned)) {
		return m.leftRunning
	}
	return m.cordoned
}
