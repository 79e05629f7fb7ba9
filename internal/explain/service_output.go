package explain

import (
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// serviceRow reads NODE SERVICE STATE HEALTH LAST-CHANGE LAST-EVENT.
func (p *parser) serviceRow(_ string, cells []string) bool {
	at := slices.IndexFunc(cells, func(cell string) bool { return slices.Contains(serviceStates, cell) })
	ago := slices.Index(cells, "ago")
	if at < 1 || ago < at+2 || ago > at+3 || !isName(cells[at-1]) {
		return false
	}
	key := serviceKey{id: cells[at-1]}
	if at == 2 {
		key.node = addressOrNone(cells[0])
	}
	p.services.show(key)
	p.services.shownEvent(cells[at], strings.Join(cells[ago+1:], " "), cells[ago-1], cells[at+1] == "Fail")
	return true
}

func (s *services) show(key serviceKey) {
	s.shown, s.isSettled, s.hasStarted = key, false, false
	delete(s.unwell, key)
}

// serviceDetail reads the lines of talosctl service ID.
func (p *parser) serviceDetail(line string, cells []string) bool {
	s := &p.services
	switch {
	case len(cells) == 2 && cells[0] == "NODE":
		s.shown = serviceKey{node: addressOrNone(cells[1])}
	case len(cells) == 2 && cells[0] == "ID" && isName(cells[1]):
		s.shown.id = cells[1]
	case len(cells) == 2 && cells[0] == "STATE" && slices.Contains(serviceStates, cells[1]):
		if s.shown.id == "" && p.about.log != cause.ContainerLog {
			s.shown.id = p.about.name
		}
		s.show(s.shown)
	case len(cells) == 2 && cells[0] == "HEALTH":
		s.isSettled = cells[1] == "OK"
	case strings.HasPrefix(line, "LAST HEALTH MESSAGE"):
	default:
		state, event, found := strings.Cut(strings.TrimLeft(strings.TrimPrefix(line, "EVENTS"), " \t"), "]: ")
		if !found || !strings.HasPrefix(state, "[") || !slices.Contains(serviceStates, state[1:]) {
			return false
		}
		age := ""
		if i := strings.LastIndex(event, " ("); i >= 0 && strings.HasSuffix(event, " ago)") {
			event, age = event[:i], strings.TrimSuffix(event[i+2:], " ago)")
		}
		s.shownEvent(state[1:], event, age, strings.HasPrefix(event, "Health check failed"))
	}
	return true
}

// shownEvent takes events newest first. Behind a new start may be the exit that led to it.
func (s *services) shownEvent(state, event, age string, isUnhealthy bool) {
	isNewStart := state == "Running" && !isUnhealthy
	s.hasStarted = s.hasStarted || isNewStart
	s.isSettled = s.isSettled || isOver(state, event) || (s.hasStarted && state != "Running" && !isExit(state, event))
	if s.isSettled || isNewStart {
		return
	}
	shown := s.get(s.shown)
	if shown.state == "" || isExit(state, event) {
		shown.state, shown.event, shown.hasExited, shown.isUnhealthy = strings.Clone(state), strings.Clone(event), isExit(state, event), isUnhealthy
		shown.reason, _ = cause.LogOf(s.shown.id).Read(event)
		shown.age = stuckAfter
		if parsed, err := time.ParseDuration(age); err == nil {
			shown.age = parsed
		}
	}
	s.isSettled = shown.hasExited || state != "Running"
}
