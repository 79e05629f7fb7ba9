package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/explain"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/monitor"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle"
)

// explanation gathers what the inputs show: bundles and dumps by the checks, and
// all else as text.
type explanation struct {
	checks []*check.Check
	config *config.Config

	text  *explain.Explainer
	texts int
	saved []judged
	// unread is what was left out.
	unread []finding.Unchecked
}

type judged struct {
	name string
	*check.Report
}

func explainFiles(f *flags) (exitCode, error) {
	cfg, err := loadConfig(f)
	if err != nil {
		return exitUnknown, err
	}
	e := &explanation{checks: enabledChecks(f), config: cfg, text: explain.New()}
	for _, name := range f.files {
		if err := withinMemory(memoryCap, func() error { return e.read(name) }); err != nil {
			return exitUnknown, err
		}
	}
	result, options := e.result()
	access := f.givenAccess()
	for i := range result.Findings {
		result.Findings[i].Fix = access.Aim(result.Findings[i].Fix)
	}
	result.Cluster = cmp.Or(redact.Name(f.monitor.ClusterName), e.cluster())
	return verdict(result, finding.Severity(f.failOn)), printResult(f, result, options)
}

func (e *explanation) read(name string) error {
	var binary []error
	texts := e.texts
	options := bundle.Options{IgnoredControllers: e.config.Ignore.Controllers, Text: func(name string, r io.Reader) error {
		err := e.text.Read(name, r)
		if errors.Is(err, explain.ErrNotText) {
			binary = append(binary, err)
			return nil
		}
		e.texts++
		return err
	}}
	in, err := openInput(name, options)
	if err != nil {
		return err
	}
	defer in.Close()
	if len(in.Snapshots) == 0 && e.texts == texts {
		return append(slices.Concat(in.Damage, binary), fmt.Errorf("%s has no files", name))[0]
	}

	for _, snapshot := range in.Snapshots {
		e.saved = append(e.saved, judged{redact.Text(snapshot.Name), monitor.JudgeSaved(snapshot, e.checks, e.config)})
	}
	for i, err := range slices.Concat(in.Damage, binary) {
		e.unread = append(e.unread, finding.Unchecked{Collector: explainCommand, Reason: redact.Text(err.Error()), Skipped: i >= len(in.Damage)})
	}
	return nil
}

func openInput(name string, options bundle.Options) (*bundle.Input, error) {
	// kingpin hands over a lone dash as an empty argument.
	if name == "-" || name == "" {
		return bundle.Read("standard input", os.Stdin, options)
	}
	return bundle.Open(name, options)
}

// cluster is the name that the bundles give, unless they differ.
func (e *explanation) cluster() (name string) {
	for _, saved := range e.saved {
		if name = cmp.Or(name, saved.Cluster); saved.Cluster != "" && saved.Cluster != name {
			return ""
		}
	}
	return name
}

func (e *explanation) result() (report.Result, report.TextOptions) {
	var (
		result  = report.Result{Findings: e.text.Findings(), Unchecked: e.unread}
		options report.TextOptions
		scope   []string
	)
	switch {
	case len(result.Findings) > 0:
		scope = append(scope, "Logs show what happened once; check shows what is wrong now.")
	case len(e.saved) == 0:
		scope = append(scope, "The input has no failure message that explain recognises, which does not show that all is well.")
	}
	if lines := e.text.Unrecognised(); len(lines) > 0 && len(e.saved) == 0 && !result.Fails(finding.Warning) {
		scope = append(scope, "The most telling lines that it does not recognise:\n  "+strings.Join(lines, "\n  "))
	}
	for _, saved := range e.saved {
		for _, f := range saved.Findings {
			if len(e.saved) > 1 {
				f.Evidence = append([]string{"in " + saved.name}, f.Evidence...)
			}
			result.Findings = append(result.Findings, f)
		}
		result.Unchecked = append(result.Unchecked, saved.Unchecked...)
		scope = append(scope, fmt.Sprintf("%s shows the cluster as of %s UTC. Nodes known: %d.", saved.name, saved.Time.UTC().Format(time.DateTime), len(saved.Nodes)))
	}
	if len(e.saved) == 1 && e.texts == 0 {
		options.Now = e.saved[0].Time
	} else if len(e.saved) > 0 {
		result.Findings = collector.Catalogue.Merge(result.Findings)
	}
	options.Scope = strings.Join(scope, "\n")
	return result, options
}
