package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// guide is the part of a runbook that the catalogue does not have.
type guide struct {
	// problems are those that the alert reports.
	problems []finding.Problem
	// meaning says when the alert fires, and what it stands for.
	meaning string
	// impact and diagnosis are for an alert with no problem, or add to one's.
	impact    string
	diagnosis []finding.Step
	// names says what NAME and the like stand for in the commands.
	names string
	// fix is what to do whatever the cause.
	fix   string
	proof finding.Step
}

func runbook(alert alerts.Rule, g guide) string {
	var b strings.Builder
	paragraph := func(text string) {
		if text != "" {
			b.WriteString("\n" + text + "\n")
		}
	}
	fmt.Fprintf(&b, "<!-- %s -->\n\n# %s\n", notice, alert.Alert)
	paragraph(fmt.Sprintf("%s Severity %s, after %s.", alert.Annotations["summary"], alert.Labels["severity"], alert.For))

	paragraph("## Meaning")
	paragraph(g.meaning)

	paragraph("## Impact")
	paragraph(g.impact)
	for _, problem := range g.problems {
		if entry := collector.Catalogue.Find(problem); len(g.problems) > 1 {
			paragraph(fmt.Sprintf("%s (`%s`). %s", entry.Title, problem, entry.Impact))
		} else {
			paragraph(entry.Impact)
		}
	}

	paragraph("## Diagnosis")
	if len(g.problems) > 0 {
		paragraph("`talos-health-exporter check` and the exporter's status page show the evidence, and the fix with its names filled in.")
	}
	paragraph(g.legend())
	paragraph(script(g.firstSteps()))
	causes := g.causes()
	if len(causes) > 0 {
		paragraph(causeTable(causes))
	}

	paragraph("## Mitigation")
	paragraph(g.fix)
	for _, known := range causes {
		if len(known.Steps) > 0 {
			paragraph(fmt.Sprintf("### %s", known.Cause))
			paragraph(script(known.Steps))
		}
	}

	paragraph("## Proof of recovery")
	paragraph(g.proof.Say)
	paragraph(script([]finding.Step{{Run: g.proof.Run}}))
	if strings.Contains(alert.Expr, "talos_health:held") {
		paragraph("The alert also ends an hour after the exporter loses sight of the fault, which proves nothing: see [holding](../../docs/alerts.md#holding).")
	}
	return b.String()
}

// firstSteps are those for any cause.
func (g guide) firstSteps() []finding.Step {
	var steps []finding.Step
	for _, problem := range g.problems {
		steps = append(steps, collector.Catalogue.Find(problem).Steps...)
	}
	var distinct []finding.Step
	for _, step := range append(steps, g.diagnosis...) {
		if !slices.Contains(distinct, step) {
			distinct = append(distinct, step)
		}
	}
	return distinct
}

func (g guide) causes() []finding.CauseEntry {
	var causes []finding.CauseEntry
	for _, problem := range g.problems {
		for _, known := range collector.Catalogue.Find(problem).AllCauses() {
			if !slices.ContainsFunc(causes, func(c finding.CauseEntry) bool { return c.Cause == known.Cause && c.Meaning == known.Meaning }) {
				causes = append(causes, known)
			}
		}
	}
	return causes
}

// legend explains the placeholders and platforms that the runbook's commands use.
func (g guide) legend() string {
	steps := append(g.firstSteps(), g.proof)
	for _, known := range g.causes() {
		steps = append(steps, known.Steps...)
	}
	text := finding.Target{}.Script(steps...)
	var sentences []string
	for _, entry := range [][2]string{
		{"ADDRESS", "ADDRESS is the node's IP address."},
		{"PEER", "PEER is the address of another control-plane node, one that works."},
		{"\nssh ", "The `ssh` commands are for nodes that do not run Talos."},
	} {
		if strings.Contains(text, entry[0]) {
			sentences = append(sentences, entry[1])
		}
	}
	return strings.TrimSpace(g.names + " " + strings.Join(sentences, " "))
}

func causeTable(causes []finding.CauseEntry) string {
	rows := []string{"| Cause | Meaning |", "|---|---|"}
	for _, known := range append(slices.Clip(causes), finding.NoEvidence) {
		name := fmt.Sprintf("`%s`", known.Cause)
		if len(known.Steps) > 0 {
			name = fmt.Sprintf("[%s](#%s)", name, known.Cause)
		}
		rows = append(rows, fmt.Sprintf("| %s | %s |", name, known.Meaning))
	}
	return strings.Join(rows, "\n")
}

func script(steps []finding.Step) string {
	return "```sh\n" + finding.Target{}.Script(steps...) + "\n```"
}
