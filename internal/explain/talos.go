package explain

import (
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
	return []sighting{s}
}
