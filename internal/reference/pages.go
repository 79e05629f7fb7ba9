package reference

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/monitor"
	"github.com/taloshealthexporter/talos-health-exporter/internal/notify"
)

// Metrics is the page of metrics, by collector.
func Metrics() string {
	page := newPage("Metrics", "Gauges say what is true now, as the sources last read it: a scrape makes no call to the cluster. While an\n"+
		"input cannot be read, `talos_health_collector_success` is 0 and the series that depend on it are absent. The usual\n"+
		"`go_*`, `process_*` and `promhttp_*` metrics are served too. `--no-collector.NAME` turns a collector off.")
	page.block("## The exporter")
	page.metrics(monitor.Metrics())
	page.block("## For the alert rules")
	page.metrics(alerting.NewSeries(collector.Checks).Descs())
	page.block("## Notifications")
	page.metrics(notify.Metrics)
	for _, c := range collector.All {
		page.block("## " + code(c.Name))
		page.block(prose(c.Summary) + "." + reads(c))
		page.metrics(check.Gauges(collector.Of(c)))
	}
	return page.String()
}

func reads(c collector.Collector) (text string) {
	kubeInputs, talosInputs := check.Inputs(collector.Of(c))
	if len(kubeInputs) > 0 {
		text = " From Kubernetes it reads " + code(kubeInputs...) + "."
	}
	if len(talosInputs) > 0 {
		text += " From Talos it reads " + code(talosInputs...) + "."
	}
	return text
}

func (m *markdown) metrics(descs []*metric.Desc) {
	m.table("Metric", "Type", "Labels", "Meaning")
	for _, d := range descs {
		m.row(code(d.Name), strings.ToLower(d.Type.ToDTO().String()), code(d.Labels...), prose(d.Help))
	}
}

// Findings is the page of problems and causes.
func Findings() string {
	page := newPage("Problems and causes", "The values of `problem` and `cause` in a finding, and in `talos_health_finding`. Within a severity, findings are\n"+
		"listed in the order of this page, likely root causes first. Any problem can have the cause `unknown`: nothing that the\n"+
		"exporter can read says why. The cause `other` means that there is a message, and it is not recognised.")
	page.block("## Problems")
	page.table("Problem", "What it is", "Impact")
	for _, p := range collector.Catalogue {
		page.row(code(p.ID), prose(p.Title), prose(p.Impact))
	}

	page.block("## Causes that state shows")
	page.table("Problem", "Cause", "Meaning")
	users := map[cause.Family][]finding.Problem{}
	for _, p := range collector.Catalogue {
		users[p.Family] = append(users[p.Family], p.ID)
		for _, c := range p.Causes {
			page.row(code(p.ID), code(c.Cause), prose(c.Meaning))
		}
	}

	for _, family := range slices.Sorted(maps.Keys(cause.Causes)) {
		page.block(fmt.Sprintf("## Causes that %s messages show", family))
		if len(users[family]) > 0 {
			page.block("For " + code(users[family]...) + ".")
		}
		page.table("Cause", "Meaning")
		for _, c := range cause.Causes[family] {
			meaning := prose(c.Meaning)
			if c.UsualAtStartup {
				meaning += " Usual while a node starts."
			}
			page.row(code(c.Cause), meaning)
		}
	}
	return page.String()
}

// Flags is the page of commands and flags.
func Flags(app *kingpin.ApplicationModel) string {
	page := newPage("Commands and flags", "Flags go before or after the command. Durations are written as `500ms`, `30s`, `5m` or `14d`, and must be above\n"+
		"zero. A bad flag or a malformed file stops start-up with one line and exit code 2. An API that does not answer does not.")
	page.block("## Commands")
	page.table("Command", "Does")
	for _, command := range app.Commands {
		usage := command.Name
		for _, arg := range command.Args {
			usage += " " + strings.ToUpper(arg.Name)
			if value, is := arg.Value.(interface{ IsCumulative() bool }); is && value.IsCumulative() {
				usage += "..."
			}
		}
		page.row(code(usage), prose(command.Help))
	}
	page.block("## Flags")
	page.table("Flag", "Default", "Meaning")
	for _, flag := range app.Flags {
		name := "--" + flag.Name
		switch {
		case flag.Hidden:
			continue
		case flag.IsBoolFlag() && len(flag.Default) > 0:
			name = "--[no-]" + flag.Name
		case flag.PlaceHolder != "":
			name += "=" + flag.PlaceHolder
		}
		names := []string{name}
		if flag.Short != 0 {
			names = append(names, "-"+string(flag.Short))
		}
		page.row(code(names...), code(slices.DeleteFunc(slices.Clone(flag.Default), func(text string) bool { return text == "" })...), prose(flag.Help))
	}
	return page.String()
}
