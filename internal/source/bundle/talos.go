package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func readBundle(l *layout, options Options) *Snapshot {
	s, o := &Snapshot{Name: l.root}, newObjects()
	for _, file := range l.objects {
		o.readFile(file)
	}
	s.Kube, s.damage, s.Time = o.state(false), o.damage, o.latest
	for _, name := range slices.Sorted(maps.Keys(l.nodes)) {
		files := l.nodes[name]
		complete := files.has(servicesFolder+"machined.state") && (!l.truncated || name != l.last)
		s.nodes = append(s.nodes, &node{name: name, files: files, complete: complete, ignored: options.IgnoredControllers, damage: map[string]error{}})
	}
	if len(s.nodes) == 0 {
		return s
	}
	// Of a machine that was named twice, the better folder is kept.
	slices.SortStableFunc(s.nodes, func(a, b *node) int { return cmp.Compare(len(b.files), len(a.files)) })
	known := s.knownNodes()
	eachNode(s.nodes, func(n *node) { n.readTime(); n.identify(known) })
	seen := map[string]bool{}
	s.nodes = slices.DeleteFunc(s.nodes, func(n *node) bool {
		defer func() { seen[n.view.Name] = true }()
		return seen[n.view.Name]
	})
	s.Time = cmp.Or(timeOf(s.nodes), s.Time)
	eachNode(s.nodes, func(n *node) {
		n.now = cmp.Or(n.now, s.Time)
		n.readState()
	})

	s.Talos = &state.Talos{}
	s.Talos.SetErr(nil)
	anyComplete := slices.ContainsFunc(s.nodes, func(n *node) bool { return n.complete })
	for _, n := range s.nodes {
		s.Talos.Nodes = append(s.Talos.Nodes, n.view)
		s.Talos.ClusterEndpoint = cmp.Or(s.Talos.ClusterEndpoint, n.self.ClusterEndpoint)
		s.damage = append(s.damage, inOrder(n.damage)...)
		switch {
		case n.complete || l.truncated:
		case anyComplete:
			n.view.Liveness, n.view.Err, n.view.DownSince = state.Down, state.ErrStoppedAnswering, n.now
		default:
			s.damage = append(s.damage, fmt.Errorf("the folder of %s stops before its services", n.name))
		}
	}
	s.addAbsent(known)
	slices.SortFunc(s.Talos.Nodes, func(a, b *state.TalosNode) int { return cmp.Compare(a.Name, b.Name) })
	s.addLoggedSandboxFailures()

	for _, n := range s.nodes {
		if s.Cluster = read.ClusterName(n); s.Cluster != "" {
			break
		}
	}
	return s
}

// timeOf returns when the last node was collected, leaving out those whose clocks are far off.
func timeOf(nodes []*node) time.Time {
	var times []time.Time
	for _, n := range nodes {
		if !n.now.IsZero() {
			times = append(times, n.now)
		}
	}
	if len(times) == 0 {
		return time.Time{}
	}
	slices.SortFunc(times, time.Time.Compare)
	limit := times[len(times)/2].Add(30 * time.Minute)
	return slices.MaxFunc(slices.DeleteFunc(times, func(at time.Time) bool { return at.After(limit) }), time.Time.Compare)
}
