package main

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/collector/preflight"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
)

var preflightCodes = map[report.Verdict]exitCode{report.Go: exitOK, report.NoGo: exitFindings, report.Undecided: exitUnknown}

func preflightChecks(f *flags) []*check.Check {
	off := slices.DeleteFunc(slices.Sorted(maps.Keys(f.collectors)), func(name string) bool { return *f.collectors[name] })
	return append(slices.Clip(preflight.Checks), preflight.TurnedOff(off))
}

func preflightCluster(ctx context.Context, f *flags, logger *slog.Logger) (exitCode, error) {
	failOn := finding.Severity(f.failOn)
	last, err := lookUntil(ctx, f, logger, func(r *check.Report) (exitCode, string) {
		if checkNodeName(r) != nil {
			// No wait mends a wrong name, which is reported below.
			return exitOK, ""
		}
		result := report.PreflightOf(r, failOn)
		return preflightCodes[result.Verdict], result.Progress()
	})
	if err == nil {
		err = checkNodeName(last)
	}
	if err != nil {
		return exitUnknown, err
	}
	result := report.PreflightOf(last, failOn)
	return preflightCodes[result.Verdict], printResult(f, result, report.TextOptions{Now: last.Time, Scope: scopeOf(last)})
}

// checkNodeName leaves it to the report to say so if the nodes could not be read.
func checkNodeName(r *check.Report) error {
	c, name := r.State, r.State.Upgrade.Node
	switch {
	case name == "" || c.Node(name) != nil || len(c.Nodes) == 0 || c.MayLackNodes():
		return nil
	case c.AnyNode(name) != nil:
		return fmt.Errorf("--node: the configuration file ignores %s", name)
	}
	for _, n := range c.Nodes {
		if n.Address() == name {
			return fmt.Errorf("--node: want a name, and %s is the address of %s", name, n.Name)
		}
	}
	return fmt.Errorf("--node: no node is called %q; there are %s", name, check.ListSome(r.Nodes, len(r.Nodes), 12))
}
