package explain

import (
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/controller"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func controllerFailure(line string) []sighting {
	parsed, ok := cause.ParseControllerLine([]byte(line))
	if !ok {
		return nil
	}
	s := classified(controller.ControllerFailing.ID, cause.ControllerMessage, parsed.Error)
	s.time, s.subject, s.name = parsed.Time, parsed.Controller, parsed.Controller
	if s.cause == finding.Other || s.cause == finding.Unknown {
		s.harmless = "Talos retries its controllers, and healthy nodes log such errors too, most of all at start-up. It matters if it goes on and something is broken."
	}
	// Talos sets these by itself, and a container's kernel may lack them.
	if s.cause == cause.SysctlInvalid && strings.Contains(s.text, "bridge-nf-call") {
		s.harmless = "The host has not loaded br_netfilter. That matters only to a CNI that needs it, such as flannel."
	}
	return []sighting{s}
}

// controllerFields reads the fields of a controller's failure, pasted without its start.
func (p *parser) controllerFields(r cause.Record) bool {
	if !strings.Contains(r.Text, `"controller": "`) {
		return false
	}
	found := controllerFailure("controller failed " + r.Text)
	if found == nil || found[0].cause == finding.Other || found[0].cause == finding.Unknown {
		return false
	}
	p.recognised++
	p.reportAt(r, found[0])
	return true
}
