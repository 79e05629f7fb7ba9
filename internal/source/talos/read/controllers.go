package read

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/logs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var controllers = &Reader{
	Input: state.ControllerLogs,
	Fill:  Into(func(n *state.TalosNode) *state.View[[]state.ControllerFailure] { return &n.Controllers }, readControllers),
	Repeat: func(n *state.TalosNode) bool {
		return anyHeeded(n.Controllers.Current()) || hasUnapplied(n) || controlPlaneIsUnwell(n)
	},
	isLog: true,
}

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
	cursor logs.Cursor
	runs   map[string]errorRun
}

// controllerReader adds a log's new lines to a copy of what was known.
type controllerReader struct {
	before, runs map[string]errorRun
}

func (c *controllerReader) Restart() {
	c.runs = map[string]errorRun{}
	maps.Copy(c.runs, c.before)
}

func (c *controllerReader) Add(line []byte, at time.Time) {
	failure, found := cause.ParseControllerLine(line)
	if !found || at.IsZero() {
		return
	}
	controller := redact.Name(failure.Controller)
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
	run.Last, run.raw = at, failure.Error
	c.runs[run.Controller] = run
}

// failures returns the runs that have not ended, and forgets those that cannot
// go on.
func (c *controllerReader) failures(now time.Time, ignored func(state.ControllerFailure) bool) []state.ControllerFailure {
	var failures []state.ControllerFailure
	for name, run := range c.runs {
		if !run.continuesAt(now) {
			delete(c.runs, name)
			continue
		}
		if run.raw != "" || run.Cause == "" {
			run.Cause, run.Message = cause.Classify(cause.ControllerMessage, run.raw), strings.Clone(redact.Text(run.raw))
			run.raw, run.Ignored = "", ignored(run.ControllerFailure)
			c.runs[name] = run
		}
		if now.Sub(run.Last) <= run.quiet() {
			failures = append(failures, run.ControllerFailure)
		}
	}
	slices.SortFunc(failures, func(a, b state.ControllerFailure) int { return cmp.Compare(a.Controller, b.Controller) })
	return failures
}

func awaitsCertificate(n *state.TalosNode) bool {
	return slices.ContainsFunc(n.Diagnostics.Data, func(d state.Diagnostic) bool { return d.ID == state.KubeletCSRDiagnostic })
}

// readControllers reads a tail, and the whole log only if lines were missed that
// may matter: recent ones, or the start of a failure that goes on.
func readControllers(j *Job) ([]state.ControllerFailure, error) {
	before := j.Memory.controllers
	reader := &controllerReader{before: before.runs}
	for tail := before.cursor.Tail(firstControllerTail); ; tail = state.WholeLog {
		span, err := logs.Read(j.open(controllerLog), tail, before.cursor, reader)
		if err != nil {
			return nil, err
		}
		j.Memory.clock.Observe(span)
		now := j.Memory.clock.Now()
		failures := reader.failures(now, j.ignores)
		if span.Complete || !span.Oldest.IsZero() && now.Sub(span.Oldest) >= maxQuiet && !anyHeeded(failures) {
			j.Memory.controllers = controllerMemory{cursor: span.Next, runs: reader.runs}
			return failures, nil
		}
	}
}

func (j *Job) ignores(f state.ControllerFailure) bool {
	return j.IgnoredControllers.Match(f.Controller) || j.Node.ForWantOfAKernel(f)
}

// endFixedRuns forgets the errors of a fault that state has just shown to be
// fixed. No line says so, and they would pass for a new fault until they aged.
func (j *Job) endFixedRuns() {
	before, after := j.Node, &j.result
	applied := before.Bootstrap.Data != nil && !allApplied(before.Bootstrap.Data) && allApplied(after.Bootstrap.Data)
	approved := awaitsCertificate(before) && !awaitsCertificate(after)
	if !applied && !approved {
		return
	}
	fixed := func(f state.ControllerFailure) bool {
		return applied && isApplyFailure(f) || approved && f.Cause == cause.KubeletServingCert
	}
	runs := maps.Clone(j.Memory.controllers.runs)
	maps.DeleteFunc(runs, func(_ string, run errorRun) bool { return fixed(run.ControllerFailure) })
	j.Memory.controllers.runs, after.Controllers.Data = runs, slices.DeleteFunc(slices.Clone(after.Controllers.Data), fixed)
}

func anyHeeded(failures []state.ControllerFailure) bool {
	return slices.ContainsFunc(failures, func(f state.ControllerFailure) bool { return !f.Ignored })
}
