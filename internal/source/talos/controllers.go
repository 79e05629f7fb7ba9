package talos

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	// A failing controller is restarted after a back-off that grows to 90 s, and
	// may then take a while to fail again. No line announces its recovery.
	minQuiet = 30 * time.Second
	maxQuiet = 3 * time.Minute
	// quietFactor allows for the back-off's growth and jitter.
	quietFactor = 4

	firstControllerTail = 120
	maxControllers      = 64
)

// errorRun is one controller's errors, with no long gap between them.
type errorRun struct {
	state.ControllerFailure
	longestGap time.Duration
	// raw is the latest error until it has been classified and cleaned.
	raw string
}

// quiet is how long a silence ends the run.
func (r errorRun) quiet() time.Duration {
	return min(max(quietFactor*r.longestGap, minQuiet), maxQuiet)
}

// continuesAt is lenient with a young run, whose gaps say little: the log may
// start, or the fault return, with the back-off at its longest.
func (r errorRun) continuesAt(at time.Time) bool {
	gap := at.Sub(r.Last)
	return gap >= -time.Second && (gap <= r.quiet() || r.Count < 3 && gap <= maxQuiet)
}

type controllerMemory struct {
	cursor logCursor
	runs   map[string]errorRun
}

// controllerReader adds a log's new lines to a copy of what was known.
type controllerReader struct {
	before controllerMemory
	runs   map[string]errorRun
}

func (c *controllerReader) restart() {
	c.runs = map[string]errorRun{}
	maps.Copy(c.runs, c.before.runs)
}

func (c *controllerReader) read(line []byte) time.Time {
	at := cause.FindTime(string(atMost(line, 48)))
	if !at.After(c.before.cursor.newest) {
		return at
	}
	if failure, found := cause.ParseControllerLine(line); found {
		c.add(redact.Name(failure.Controller), failure.Error, at)
	}
	return at
}

func (c *controllerReader) add(controller, message string, at time.Time) {
	run, known := c.runs[controller]
	if !known && len(c.runs) >= maxControllers {
		maps.DeleteFunc(c.runs, func(_ string, run errorRun) bool { return !run.continuesAt(at) })
		if len(c.runs) >= maxControllers {
			return
		}
	}
	if !known || !run.continuesAt(at) {
		run = errorRun{ControllerFailure: state.ControllerFailure{Controller: strings.Clone(controller), First: at, Last: at}}
	}
	run.longestGap = max(run.longestGap, at.Sub(run.Last))
	run.Count++
	run.Last, run.raw = at, message
	c.runs[run.Controller] = run
}

// failures returns the runs that have not ended, and forgets those that cannot
// go on.
func (c *controllerReader) failures(now time.Time) []state.ControllerFailure {
	var failures []state.ControllerFailure
	for name, run := range c.runs {
		if !run.continuesAt(now) {
			delete(c.runs, name)
			continue
		}
		if run.raw != "" || run.Cause == "" {
			run.Cause, run.Message = cause.Classify(cause.ControllerMessage, run.raw), strings.Clone(redact.Text(run.raw))
			run.raw = ""
			c.runs[name] = run
		}
		if now.Sub(run.Last) <= run.quiet() {
			failures = append(failures, run.ControllerFailure)
		}
	}
	slices.SortFunc(failures, func(a, b state.ControllerFailure) int { return cmp.Compare(a.Controller, b.Controller) })
	return failures
}

// endMendedRuns forgets the errors of a fault that state has just shown to be
// mended. No line says so, and they would pass for a new fault until they aged.
func (m *logMemory) endMendedRuns(before, node *state.TalosNode) {
	applied := before.Bootstrap.Data != nil && !allApplied(before.Bootstrap.Data) && allApplied(node.Bootstrap.Data)
	approved := awaitsCertificate(before) && !awaitsCertificate(node)
	if !applied && !approved {
		return
	}
	mended := func(f state.ControllerFailure) bool {
		return applied && f.Controller == cause.ManifestApplyController || approved && f.Cause == cause.KubeletServingCert
	}
	m.controllers.runs = maps.Clone(m.controllers.runs)
	maps.DeleteFunc(m.controllers.runs, func(_ string, run errorRun) bool { return mended(run.ControllerFailure) })
	node.Controllers.Data = slices.DeleteFunc(slices.Clone(node.Controllers.Data), mended)
}

func awaitsCertificate(n *state.TalosNode) bool {
	return slices.ContainsFunc(n.Diagnostics.Data, func(d state.Diagnostic) bool { return d.ID == state.KubeletCSRDiagnostic })
}

func anyHeeded(failures []state.ControllerFailure, ignored config.Patterns) bool {
	return slices.ContainsFunc(failures, func(f state.ControllerFailure) bool { return !ignored.Match(f.Controller) })
}

// readControllers reads a tail, and the whole log only if lines were missed that
// may matter: recent ones, or the start of a failure that goes on.
func (m *logMemory) readControllers(ctx context.Context, r *route, ignored []string) ([]state.ControllerFailure, error) {
	reader := &controllerReader{before: m.controllers}
	for tail := cmp.Or(m.controllers.cursor.tail, firstControllerTail); ; tail = wholeLog {
		span, err := readLog(ctx, r, "controller-runtime", tail, reader.before.cursor, reader)
		if err != nil {
			return nil, err
		}
		if m.clock.observe(span, reader.before.cursor) {
			m.controllers, reader.before = controllerMemory{}, controllerMemory{}
			continue
		}
		now := m.clock.now()
		failures := reader.failures(now)
		if span.reaches(reader.before.cursor.newest) || span.reaches(now.Add(-maxQuiet)) && !anyHeeded(failures, ignored) {
			m.controllers = controllerMemory{cursor: span.cursor(), runs: reader.runs}
			return failures, nil
		}
	}
}
