package exporter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
)

// waitLimit is far more than a finding needs, for the sake of a busy machine.
const waitLimit = 90 * time.Second

// Report is what /api/v1/findings and `check --output json` say.
type Report struct {
	Findings  []finding.Finding   `json:"findings"`
	Unchecked []finding.Unchecked `json:"unchecked"`
}

// Report reads /api/v1/findings.
func (e *Exporter) Report(ctx context.Context) (Report, error) {
	return getJSON[Report](ctx, e, "/api/v1/findings")
}

// History reads /api/v1/history.
func (e *Exporter) History(ctx context.Context) (finding.History, error) {
	return getJSON[finding.History](ctx, e, "/api/v1/history")
}

func getJSON[T any](ctx context.Context, e *Exporter, path string) (value T, err error) {
	body, err := e.Get(ctx, path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal([]byte(body), &value); err != nil {
		return value, fmt.Errorf("reading %s: %w", path, err)
	}
	return value, nil
}

// Matching returns the findings that match the pattern.
func (r Report) Matching(pattern finding.Labels) []finding.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f finding.Finding) bool { return !Matches(pattern, f.Labels) })
}

// Matches reports whether got has every label that the pattern does not leave empty.
func Matches(pattern, got finding.Labels) bool {
	return fits(pattern.Problem, got.Problem) && fits(pattern.Severity, got.Severity) && fits(pattern.Cause, got.Cause) &&
		fits(pattern.Node, got.Node) && fits(pattern.Subject, got.Subject) && fits(pattern.Culprit, got.Culprit) && fits(pattern.Plugin, got.Plugin)
}

func fits[T ~string](pattern, got T) bool { return pattern == "" || pattern == got }

// Want is what the exporter should report. The zero value is a healthy cluster:
// no finding, and nothing unchecked but what is skipped.
type Want struct {
	// Findings are patterns that must each match exactly one finding, or at
	// least one if the same pattern is among Allowed.
	Findings []finding.Labels
	// Allowed are patterns for true consequences, which timing may or may not show.
	Allowed []finding.Labels
	// Gauges are checked by Wait only.
	Gauges []Gauge
	// Unseen lists the nodes on which things may go unchecked.
	Unseen []string
	// Blind permits anything to go unchecked.
	Blind bool
}

// And returns what two faults should give together.
func (w Want) And(other Want) Want {
	return Want{
		Findings: slices.Concat(w.Findings, other.Findings), Allowed: slices.Concat(w.Allowed, other.Allowed),
		Gauges: slices.Concat(w.Gauges, other.Gauges), Unseen: slices.Concat(w.Unseen, other.Unseen), Blind: w.Blind || other.Blind,
	}
}

// Verify lists every way in which a report differs.
func (w Want) Verify(r Report) error {
	var faults []error
	for _, pattern := range w.Findings {
		if n := len(r.Matching(pattern)); n == 0 || n > 1 && !slices.Contains(w.Allowed, pattern) {
			faults = append(faults, fmt.Errorf("want 1, got %d: %s", n, Describe(pattern)))
		}
	}
	for _, f := range r.Findings {
		if !slices.ContainsFunc(slices.Concat(w.Findings, w.Allowed), func(pattern finding.Labels) bool { return Matches(pattern, f.Labels) }) {
			faults = append(faults, fmt.Errorf("not wanted: %s; evidence: %.400q", Describe(f.Labels), f.Evidence))
		}
	}
	for _, u := range r.Unchecked {
		if !u.Skipped && !w.Blind && !slices.Contains(w.Unseen, u.Node) {
			faults = append(faults, fmt.Errorf("unchecked: collector=%s node=%s: %s", u.Collector, u.Node, u.Reason))
		}
	}
	return errors.Join(faults...)
}

// Describe writes the labels that are set on one line.
func Describe(l finding.Labels) string {
	words := []string{string(l.Problem)}
	for _, label := range [][2]string{
		{"severity", string(l.Severity)}, {"cause", string(l.Cause)}, {"node", l.Node},
		{"subject", l.Subject}, {"culprit", l.Culprit}, {"plugin", l.Plugin},
	} {
		if label[1] != "" {
			words = append(words, label[0]+"="+label[1])
		}
	}
	return strings.Join(words, " ")
}

// Wait returns the first report that is as wanted, while the gauges are too.
// Its error lists the differences, and the end of the exporter's log.
func (e *Exporter) Wait(ctx context.Context, want Want) (Report, error) {
	return e.WaitSteady(ctx, want, 0)
}

// WaitSteady is Wait, for a report that stays as wanted for some time. That
// gives a false finding from a slower input the time to show.
func (e *Exporter) WaitSteady(ctx context.Context, want Want, steady time.Duration) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	var (
		report     Report
		lastFault  = errors.New("time ran out")
		rightSince time.Time
	)
	err := process.Poll(ctx, func(ctx context.Context) (err error) {
		if !e.Running() {
			cancel()
			return errors.New("the exporter has ended")
		}
		if report, err = e.verify(ctx, want); err != nil {
			lastFault, rightSince = err, time.Time{}
			return err
		}
		if rightSince.IsZero() {
			rightSince = time.Now()
		}
		if time.Since(rightSince) < steady {
			return fmt.Errorf("not steady for %s; the last difference was:\n%w", steady, lastFault)
		}
		return nil
	})
	if err != nil {
		return report, fmt.Errorf("the exporter did not come to report what it should:\n%w\nits log ends:\n%s", err, e.Tail(8))
	}
	return report, nil
}

func (e *Exporter) verify(ctx context.Context, want Want) (Report, error) {
	report, err := e.Report(ctx)
	if err != nil {
		return Report{}, err
	}
	if err := want.Verify(report); err != nil || len(want.Gauges) == 0 {
		return report, err
	}
	metrics, err := e.Scrape(ctx)
	if err != nil {
		return report, err
	}
	for _, gauge := range want.Gauges {
		err = errors.Join(err, gauge.Verify(metrics))
	}
	return report, err
}
