package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

var defaultProof = finding.Step{Say: "No finding names it.", Run: alerting.CheckCommand}

func runbook(d *alerting.Definition) string {
	var b strings.Builder
	paragraph := func(texts ...string) {
		for _, text := range texts {
			if text != "" {
				b.WriteString("\n" + text + "\n")
			}
		}
	}
	g, steps, causes := d.Guide, firstSteps(d), causesOf(d)
	g.Proof = cmp.Or(g.Proof, defaultProof)
	fmt.Fprintf(&b, "<!-- %s -->\n\n# %s\n", notice, d.Name)
	paragraph(fmt.Sprintf("%s Severity %s, after %s.", d.Summary, d.Severity, model.Duration(d.For)))

	paragraph("## Meaning", cmp.Or(g.Meaning, d.Summary), standIns(d))

	paragraph("## Impact", g.Impact)
	for _, problem := range d.Problems {
		if len(d.Problems) > 1 {
			paragraph(fmt.Sprintf("%s (`%s`). %s", problem.Title, problem.ID, problem.Impact))
		} else {
			paragraph(problem.Impact)
		}
	}

	paragraph("## Diagnosis")
	if len(d.Problems) > 0 {
		paragraph("`talos-health-exporter check` and the exporter's status page show the evidence, and the fix with its names filled in.")
	}
	paragraph(legend(g.Names, append(steps, g.Proof), causes), script(steps...))
	if len(causes) > 0 {
		paragraph(causeTable(causes))
	}

	paragraph("## Mitigation", cmp.Or(g.Fix, "Follow the steps for its cause, or those above."))
	for _, cause := range causes {
		if len(cause.Steps) > 0 {
			paragraph("### "+string(cause.Cause), script(cause.Steps...))
		}
	}

	paragraph("## Proof of recovery", g.Proof.Say, script(finding.Step{Run: g.Proof.Run}))
	if d.Collector != "" {
		paragraph("The alert also ends an hour after the exporter loses sight of the fault, which proves nothing: see [holding](../../docs/alerts.md#holding).")
	}
	return b.String()
}

func standIns(d *alerting.Definition) string {
	var links []string
	for _, e := range d.ExplainedBy {
		link := fmt.Sprintf("[%[1]s](%[1]s.md)", e.Alert)
		if e.Label != "" {
			link += " for " + strings.Join(e.Values, " or ")
		}
		links = append(links, link)
	}
	if links == nil {
		return ""
	}
	return "It does not start while one of these stands for it: " + strings.Join(links, ", ") + "."
}

// firstSteps are those for any cause.
func firstSteps(d *alerting.Definition) []finding.Step {
	var steps, distinct []finding.Step
	for _, problem := range d.Problems {
		steps = append(steps, problem.StepsFor(cmp.Or(d.Guide.Cause, finding.Unknown))...)
	}
	for _, step := range append(steps, d.Guide.Diagnosis...) {
		if !slices.Contains(distinct, step) {
			distinct = append(distinct, step)
		}
	}
	next := strings.ReplaceAll(d.Next, "{subject}", "{name}")
	if next != "" && !slices.ContainsFunc(distinct, func(step finding.Step) bool { return step.Run == next }) {
		distinct = slices.Insert(distinct, 0, finding.Step{Say: "The alert gives this with its names filled in.", Run: next})
	}
	return slices.Clip(distinct)
}

func causesOf(d *alerting.Definition) (causes []finding.CauseEntry) {
	if d.Guide.Cause != "" {
		return nil
	}
	for _, problem := range d.Problems {
		for _, cause := range problem.AllCauses() {
			if !slices.ContainsFunc(causes, func(c finding.CauseEntry) bool { return c.Cause == cause.Cause && c.Meaning == cause.Meaning }) {
				causes = append(causes, cause)
			}
		}
	}
	return causes
}

// legend explains the placeholders and platforms that the runbook's commands use.
func legend(names string, steps []finding.Step, causes []finding.CauseEntry) string {
	for _, cause := range causes {
		steps = append(steps, cause.Steps...)
	}
	text := finding.Target{}.Script(steps...)
	sentences := []string{names}
	for _, entry := range [][2]string{
		{"ADDRESS", "ADDRESS is the node's IP address."},
		{"PEER", "PEER is the address of another control-plane node, one that works."},
		{"\nssh ", "The `ssh` commands are for nodes that do not run Talos."},
	} {
		if strings.Contains(text, entry[0]) {
			sentences = append(sentences, entry[1])
		}
	}
	return strings.TrimSpace(strings.Join(sentences, " "))
}

func causeTable(causes []finding.CauseEntry) string {
	rows := []string{"| Cause | Meaning |", "|---|---|"}
	for _, cause := range append(slices.Clip(causes), finding.NoEvidence) {
		name := fmt.Sprintf("`%s`", cause.Cause)
		if len(cause.Steps) > 0 {
			name = fmt.Sprintf("[%s](#%s)", name, cause.Cause)
		}
		rows = append(rows, fmt.Sprintf("| %s | %s |", name, cause.Meaning))
	}
	return strings.Join(rows, "\n")
}

func script(steps ...finding.Step) string {
	return "```sh\n" + finding.Target{}.Script(steps...) + "\n```"
}
