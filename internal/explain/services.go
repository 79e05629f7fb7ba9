package explain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// stuckAfter is how long a healthy service may take to come up.
const stuckAfter = 2 * time.Minute

type serviceKey struct{ node, id string }

// serviceState is what the text last said of a Talos service that is not well.
type serviceState struct {
	state, event string
	// reason is the cause that one of its events names.
	reason cause.Line
	// hasExited is set once it has failed, or has had to be started again.
	hasExited, isUnhealthy bool
	// awaited counts the lines in which the boot waits for it, 15 s apart.
	awaited int
	// since is by the log's clock, and age from talosctl service.
	since time.Time
	age   time.Duration
}

// services follows Talos's services through an input. Only their last state is
// reported, since each of them waits and fails its check as it starts.
type services struct {
	unwell map[serviceKey]*serviceState
	// clock is the latest time in the log.
	clock time.Time
	// awaited is the first of the services that the boot last waited for.
	awaited string
	// shown is the service whose details talosctl is listing, newest event first.
	shown serviceKey
	// isSettled is set once those details have told all that matters.
	isSettled, hasStarted bool
}

func (s *services) tick(r cause.Record) {
	if len(s.unwell) > 0 {
		s.clock = cmp.Or(r.Clock(), s.clock)
	}
}

func (s *services) get(key serviceKey) *serviceState {
	state := s.unwell[key]
	if state == nil {
		if state = (&serviceState{}); len(s.unwell) < MaxFindings {
			s.unwell[serviceKey{strings.Clone(key.node), strings.Clone(key.id)}] = state
		}
	}
	return state
}

var serviceStates = []string{"Initialized", "Starting", "Waiting", "Preparing", "Running", "Stopping", "Finished", "Failed", "Skipped"}

func isExit(state, event string) bool {
	return state == "Failed" || strings.Contains(event, "going to restart")
}

// isOver reports an event after which the service's earlier ones say nothing.
func isOver(state, event string) bool {
	return strings.HasPrefix(event, "Health check successful") || strings.Contains(event, "context canceled") ||
		state == "Stopping" || state == "Finished" || state == "Skipped" || state == "Initialized"
}

// serviceEvent reads service[ID](STATE): EVENT from Talos's log.
func (p *parser) serviceEvent(r cause.Record) bool {
	if strings.HasPrefix(r.Text, "task startAllServices (1/1): done") {
		maps.DeleteFunc(p.services.unwell, func(key serviceKey, s *serviceState) bool { return key.node == r.Node && !s.hasExited })
	}
	rest, found := strings.CutPrefix(strings.TrimLeft(r.Text, " "), "service[")
	// An exit that is pasted by itself still names its service.
	if runner, isExit := strings.CutPrefix(rest, "Error running Containerd("); isExit {
		id, _, _ := strings.Cut(runner, ")")
		rest, found = id+"](Waiting): "+rest, true
	}
	if !found {
		return p.awaitedServices(r)
	}
	id, rest, _ := strings.Cut(rest, "](")
	state, event, found := strings.Cut(rest, "): ")
	if !found || !isName(id) {
		return false
	}
	p.recognised++
	key := serviceKey{r.Node, id}
	if isOver(state, event) {
		delete(p.services.unwell, key)
		return true
	}
	s := p.services.get(key)
	reason, _ := cause.LogOf(id).Read(event)
	s.since, s.state = cmp.Or(s.since, r.Clock()), strings.Clone(state)
	switch {
	case isExit(state, event):
		s.hasExited, s.event, s.reason = true, strings.Clone(event), reason
	case s.hasExited:
	case state == "Running" && !strings.HasPrefix(event, "Health check failed"):
		delete(p.services.unwell, key) // not every service has a health check
	default:
		s.isUnhealthy, s.event, s.reason = state == "Running", strings.Clone(event), reason
	}
	return true
}

// awaitedServices reads the line that a boot repeats until all services are up.
func (p *parser) awaitedServices(r cause.Record) bool {
	awaited, found := strings.CutPrefix(r.Text, "task startAllServices (1/1): service ")
	if !found {
		return false
	}
	p.services.awaited = ""
	for name := range strings.SplitSeq(awaited, ", service ") {
		if id := nameOrNone(cause.Unquote(name)); id != "" {
			s := p.services.get(serviceKey{r.Node, id})
			s.awaited++
			p.services.awaited = cmp.Or(p.services.awaited, id)
			s.since, s.age = cmp.Or(s.since, r.Clock()), max(s.age, r.Uptime-bootTime)
			s.state, s.event = cmp.Or(s.state, "awaited"), cmp.Or(s.event, "the boot has not finished without it")
		}
	}
	p.services.tick(r)
	return true
}

func (p *parser) reportServices() {
	keys := slices.SortedFunc(maps.Keys(p.services.unwell), func(a, b serviceKey) int { return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.id, b.id)) })
	for _, key := range keys {
		if s, ok := p.services.sighting(key); ok {
			p.report(s)
		}
	}
}

func (s *services) sighting(key serviceKey) (sighting, bool) {
	state, c := s.unwell[key], service(key.id)
	isStuck := state.age >= stuckAfter || (!state.since.IsZero() && s.clock.Sub(state.since) >= stuckAfter)
	reason := state.reason
	// An etcd that alone is not prepared has its image, and looks for a cluster to join.
	if _, isPulling := s.unwell[serviceKey{key.node, "kubelet"}]; key.id == "etcd" && state.state == "Preparing" && !state.hasExited && !isPulling {
		reason = cause.Line{Family: cause.EtcdMessage, Cause: cause.NotBootstrapped, Weight: cause.Transient}
	}
	if key.id == "kubelet" && state.state == "Preparing" && !state.hasExited && isStuck {
		reason = cause.Line{Family: cause.ServiceMessage, Cause: cause.ImagePullPending, Weight: cause.Transient}
	}
	found := c.sighting()
	switch {
	case reason.Weight != 0:
		found = sightingOf(reason, c)
	case state.isUnhealthy && state.state == "Running" && !state.hasExited:
		found.cause, found.isSymptom = cause.HealthCheckFailing, true
	default:
		found.cause, found.isSymptom = cause.ServiceNotRunning, true
	}
	isWaiting := !state.hasExited && !state.isUnhealthy
	switch {
	case state.hasExited || isStuck:
		found.harmless, found.transient = "", false
	case isWaiting && (state.awaited > 2 && reason.Weight == 0 || state.age > 0 && found.cause == cause.NotBootstrapped):
		found.harmless = usualAtStartup
	case isWaiting && (reason.Weight == 0 || found.harmless != ""):
		return sighting{}, false
	case state.age > 0:
		found.harmless = usualAtStartup
	default:
		found.transient = true
	}
	// The error of that pull, if the text has it, says more.
	found.isSymptom = found.isSymptom || found.cause == cause.ImagePullPending
	found.address, found.text = key.node, strings.TrimSpace(key.id+" is "+state.state+": "+state.event)
	if found.cause == cause.ServiceNotRunning && state.state == "Preparing" {
		found.note = "Talos pulls the image of a service in this state. If that fails, only talosctl logs machined says why."
	}
	if found.cause == finding.Other || key.id == "" {
		found.text = cmp.Or(reason.Message, state.event)
	}
	return found, true
}
