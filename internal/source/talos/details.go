package talos

import (
	"context"
	"errors"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// parts is a set of the things that are read less often than a pulse.
type parts uint8

const (
	timePart parts = 1 << iota
	diagnosticsPart
	hardwarePart
	staticPodsPart
	bootstrapPart
	controllersPart
	kubeletLogPart

	allParts = kubeletLogPart<<1 - 1
)

// readable returns the parts that the node has and that a collector needs.
func (s *Source) readable(n *tracked) parts {
	return only(s.opts.needs(state.Machines), timePart|diagnosticsPart|hardwarePart) |
		only(s.opts.needs(state.StaticPods), staticPodsPart) |
		only(s.opts.needs(state.Manifests) && n.view.ControlPlane, bootstrapPart) |
		only(s.opts.needs(state.ControllerLogs), controllersPart) |
		only(n.logDemanded, kubeletLogPart)
}

// troubled returns the parts that are bad now, so that their recovery shows
// within an interval.
func (s *Source) troubled(n *tracked) parts {
	v := n.view
	bad := func(err error, unwell bool) bool {
		return failed(err) && !errors.Is(err, state.ErrNotRead) || err == nil && unwell
	}
	unapplied := bad(v.Bootstrap.Err(), !allApplied(v.Bootstrap.Data))
	podsUnwell := bad(v.StaticPods.Err(), !staticPodsAreWell(v))
	failing := bad(v.Controllers.Err(), anyHeeded(v.Controllers.Data, s.opts.IgnoredControllers))
	return only(bad(v.TimeSynced.Err(), !v.TimeSynced.Data), timePart) |
		only(bad(v.Diagnostics.Err(), len(v.Diagnostics.Data) > 0), diagnosticsPart) |
		only(bad(v.MemoryBytes.Err(), false) || bad(v.Disk.Err(), false), hardwarePart) |
		only(podsUnwell || n.logDemanded, staticPodsPart) |
		only(unapplied, bootstrapPart) |
		only(failing || unapplied, controllersPart) |
		only(n.logDemanded, kubeletLogPart) |
		// On a control plane, one of these is often the sign or the cause of another.
		only(v.ControlPlane && (podsUnwell || failing), staticPodsPart|diagnosticsPart|controllersPart) |
		only(applyFails(v.Controllers.Data), bootstrapPart)
}

func applyFails(failures []state.ControllerFailure) bool {
	return slices.ContainsFunc(failures, func(f state.ControllerFailure) bool { return f.Controller == cause.ManifestApplyController })
}

func only(condition bool, p parts) parts {
	if condition {
		return p
	}
	return 0
}

func (s *Source) readDetails(ctx context.Context, n *tracked) {
	s.mu.Lock()
	r, read, logs, epoch := &route{link: n.via, target: n.target}, *n.view, n.logs, n.epoch
	owed := n.owed & s.readable(n)
	chosen := only(read.Liveness == state.Up, (owed|n.due|n.wanted)&s.readable(n))
	n.owed, n.due, n.wanted, n.awaited = n.owed&^chosen, n.due&^chosen, n.wanted&^chosen, owed != 0
	s.mu.Unlock()

	s.readParts(ctx, r, chosen, &read, &logs)

	s.mu.Lock()
	defer s.mu.Unlock()
	if n.awaited || n.owed|n.due != 0 {
		defer s.nudge()
	}
	n.reading, n.awaited = false, false
	if n.epoch != epoch || ctx.Err() != nil {
		return
	}
	if s.doubt(n, r, &n.readDoubted) {
		n.owed, n.due = n.owed|owed, n.due|chosen
		return
	}
	n.logs = logs
	n.edit(func(v *state.TalosNode) {
		v.TimeSynced, v.Diagnostics, v.MemoryBytes, v.Disk = read.TimeSynced, read.Diagnostics, read.MemoryBytes, read.Disk
		v.StaticPods, v.Bootstrap, v.Controllers = read.StaticPods, read.Bootstrap, read.Controllers
		if n.logDemanded && chosen&kubeletLogPart != 0 {
			v.KubeletLog = read.KubeletLog
		}
	})
}

// doubt reports whether to drop a read that an endpoint's failure spoiled, and
// then asks for a pulse to find another way. A second in a row is kept, so that
// a read that never gets through does not pass for fresh.
func (s *Source) doubt(n *tracked, r *route, doubted *bool) bool {
	if *doubted = r.broken.Load() && !*doubted; *doubted {
		n.hurry = true
		s.nudge()
	}
	return *doubted
}

// readParts reads into a private copy of the node.
func (s *Source) readParts(ctx context.Context, r *route, chosen parts, node *state.TalosNode, logs *logMemory) {
	before := *node
	var reads []func()
	add := func(p parts, read func()) {
		if chosen&p != 0 {
			reads = append(reads, read)
		}
	}
	add(timePart, func() { node.TimeSynced.Update(state.Outcome(readTimeSynced(ctx, r))) })
	add(diagnosticsPart, func() { node.Diagnostics.Update(state.Outcome(readDiagnostics(ctx, r))) })
	add(hardwarePart, func() { node.MemoryBytes.Update(state.Outcome(readMemory(ctx, r))) })
	add(hardwarePart, func() { node.Disk.Update(state.Outcome(readDisk(ctx, r, node.Version.Data))) })
	add(bootstrapPart, func() { node.Bootstrap.Update(state.Outcome(readBootstrap(ctx, r))) })
	add(staticPodsPart, func() { node.StaticPods.Update(state.Outcome(readStaticPods(ctx, r, node))) })
	add(controllersPart, func() {
		node.Controllers.Update(state.Outcome(logs.readControllers(ctx, r, s.opts.IgnoredControllers)))
	})
	together(reads...)
	logs.endMendedRuns(&before, node)

	// This comes after, since it needs the static pods, and the clock that the
	// controllers' busier log keeps.
	if chosen&kubeletLogPart != 0 {
		node.KubeletLog.Update(state.Outcome(logs.readKubelet(ctx, r, node.ControlPlane || len(node.StaticPods.Data) > 0)))
	}
}
