package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
	"github.com/taloshealthexporter/talos-health-exporter/lab/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// incidents are played when no scenario is named.
var incidents = []scenario.Scenario{
	scenario.LimitRangeAtRisk, scenario.LimitRange, scenario.Flannel, scenario.SchedulerBadFlag, scenario.RBACDeleted, scenario.WebhookWithoutEndpoint,
}

// playable leaves out what an exporter that is already running cannot be shown.
func playable() []scenario.Scenario {
	return slices.DeleteFunc(slices.Clone(scenario.All), func(s scenario.Scenario) bool { return s.FreshExporter })
}

func scenarioNames() string {
	var names []string
	for _, s := range playable() {
		names = append(names, s.Name)
	}
	return strings.Join(names, ", ")
}

func choose(names []string) ([]scenario.Scenario, error) {
	if len(names) == 0 {
		return incidents, nil
	}
	var script []scenario.Scenario
	all := playable()
	for _, name := range names {
		i := slices.IndexFunc(all, func(s scenario.Scenario) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown scenario %q: choose from %s", name, scenarioNames())
		}
		script = append(script, all[i])
	}
	return script, nil
}

// A player adds one fault after another, and fixes one only to make way for the next.
type player struct {
	cluster  *cluster.Cluster
	exporter *exporter.Exporter
	pause    time.Duration
	// alerts is nil unless they were asked for.
	alerts *alerting.Stack

	live []scenario.Scenario
}

func (p *player) play(ctx context.Context, script []scenario.Scenario) error {
	for i, s := range script {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(p.pause):
		}
		fmt.Printf("\n=== %d of %d: %s\n%s\n\n", i+1, len(script), s.Name, s.Story)
		if err := p.playOne(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
		if s.Name == scenario.LimitRangeAtRisk.Name {
			if err := p.preflight(ctx); err != nil {
				return err
			}
		}
		if p.alerts != nil {
			if err := p.alerts.Settle(ctx); err != nil {
				return fmt.Errorf("%s: %w", s.Name, err)
			}
		}
	}
	return nil
}

// preflight shows the predicted fault stopping the step that would bring it about.
func (p *player) preflight(ctx context.Context) error {
	fmt.Printf("\n=== Is it safe to reboot cp1 now?\n$ talos-health-exporter preflight --node cp1\n\n")
	// An operator runs it, who may read more than the exporter.
	operator := p.cluster.Exporter
	operator.Kubeconfig = p.cluster.AdminKubeconfig
	result, err := operator.Preflight(ctx, "--node=cp1", "--check.timeout=1m")
	fmt.Print(result.Stdout, result.Stderr)
	return err
}

func (p *player) playOne(ctx context.Context, next scenario.Scenario) error {
	var kept []scenario.Scenario
	for _, s := range p.live {
		if !s.Conflicts(next) {
			kept = append(kept, s)
		} else if err := s.Fix(ctx, p.cluster); err != nil {
			return fmt.Errorf("fixing %s first: %w", s.Name, err)
		}
	}
	p.live = kept
	before, err := p.settle(ctx)
	if err != nil {
		return err
	}
	if err := next.Inject(ctx, p.cluster); err != nil {
		return err
	}
	p.live = append(p.live, next)
	after, err := p.settle(ctx)
	if err != nil {
		return err
	}
	news := slices.DeleteFunc(after.Findings, func(f finding.Finding) bool { return len(before.Matching(f.Labels)) > 0 })
	// Off a terminal this fails and gives no width, which leaves lines whole.
	width, _, notTerminal := term.GetSize(int(os.Stdout.Fd()))
	return report.Result{Findings: news}.Text(os.Stdout, report.TextOptions{
		Colour: notTerminal == nil && os.Getenv("NO_COLOR") == "", Width: max(width, 0), Now: time.Now(),
	})
}

// settle waits until the exporter reports the live faults, and only those.
func (p *player) settle(ctx context.Context) (exporter.Report, error) {
	var want exporter.Want
	for _, s := range p.live {
		want = want.And(s.Want)
	}
	return p.exporter.Wait(ctx, want)
}
