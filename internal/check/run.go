package check

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// The reasons for skipping what needs a source that is not configured.
const (
	NoKubernetes = "no Kubernetes credential is configured"
	NoTalos      = "no talosconfig is configured"
)

// Run judges the cluster. A check that panics is unchecked, and has no other result.
func (c *Check) Run(cluster *state.Cluster) (r *Result) {
	r = &Result{Check: c}
	defer func(began time.Time) {
		if failure := recover(); failure != nil {
			r = &Result{Check: c, Panic: string(debug.Stack())}
			r.CannotSee(fmt.Sprint("a bug in the exporter stopped one of its checks: ", failure))
		}
		r.Duration = time.Since(began)
	}(time.Now())

	required := c.Needs
	if len(required) == 0 && !slices.ContainsFunc(c.Wants, cluster.Has) {
		required = c.Wants
	}
	if i := slices.IndexFunc(required, func(input state.Input) bool { return !cluster.Has(input) }); i >= 0 {
		reason := NoKubernetes
		if required[i].FromTalos() {
			reason = NoTalos
		}
		r.Skipped = true
		r.Skip("", reason)
		return r
	}
	if r.sees(cluster, c.Needs) {
		r.sees(cluster, c.Wants)
		c.Judge(cluster, r)
	}
	return r
}

// sees reports whether the inputs are fresh, and records each distinct reason why not.
func (r *Result) sees(cluster *state.Cluster, inputs []state.Input) bool {
	var reasons []string
	for _, input := range inputs {
		if !cluster.Has(input) || cluster.Fresh(input) {
			continue
		}
		err, source := cluster.Freshness(input).Err(), "Talos"
		reason := fmt.Sprint(input.FromTalos(), err)
		if slices.Contains(reasons, reason) {
			continue
		}
		if reasons = append(reasons, reason); !input.FromTalos() {
			source = fmt.Sprintf("Kubernetes (%s)", input)
		}
		if errors.Is(err, state.ErrUnavailable) {
			r.Skip("", source+": "+err.Error())
		} else {
			r.CannotSee(source + ": " + err.Error())
		}
	}
	return len(reasons) == 0
}
