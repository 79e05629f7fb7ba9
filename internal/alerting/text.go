package alerting

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// CheckCommand is what to run when nothing more exact is known.
const CheckCommand = "talos-health-exporter check"

// Text is the part of a description that can change while the fault lasts. It
// is served to all, so it holds only names and words from closed lists.
type Text struct {
	// Why is empty for a problem that has no causes to tell apart.
	Why string
	// Detail is whole sentences, or empty.
	Detail string
	// Next is one command, with its arguments quoted.
	Next string
}

func (d *Definition) describe(c *state.Cluster, findings []*finding.Finding) Text {
	var causes, roots, nodes, listed []string
	for _, f := range findings {
		if d.hasCauses && f.Cause != finding.Unknown {
			causes = append(causes, describeCause(f))
		}
		if f.Root != nil {
			roots = append(roots, describeRoot(f))
		}
		if !d.HasLabel(check.ByNode.Name) {
			nodes = append(nodes, f.Node)
		}
		if d.Lists.Value != nil {
			listed = append(listed, strings.Fields(d.Lists.Value(c, f))...)
		}
	}
	text := Text{Why: some(causes, 3, "; "), Next: d.next(findings[0], c.Aim())}
	switch root := some(roots, 3, "; "); {
	case text.Why == "" && d.hasCauses:
		text.Why = cmp.Or(root, string(finding.Unknown))
	case root != "":
		text.Detail = "Root cause: " + root + ". "
	}
	text.Detail = strings.TrimSpace(text.Detail + sentence(d.Lists.Name, listed) + sentence("Nodes", nodes))
	return text
}

func describeCause(f *finding.Finding) string {
	text := string(f.Cause)
	if f.Plugin != "" {
		text += ", plugin " + redact.Name(f.Plugin)
	}
	if f.Culprit != "" {
		text += ", culprit " + redact.Name(f.Culprit)
	}
	return text
}

func describeRoot(f *finding.Finding) string {
	for f.Root != nil {
		f = f.Root
	}
	text := string(f.Problem)
	if f.Cause != finding.Unknown {
		text += " (" + string(f.Cause) + ")"
	}
	if f.Node != "" {
		text += " on " + redact.Name(f.Node)
	}
	return text
}

func sentence(heading string, names []string) string {
	for i, name := range names {
		names[i] = redact.Name(name)
	}
	if text := some(names, 5, " "); text != "" {
		return heading + ": " + text + ". "
	}
	return ""
}

// some joins the first few distinct words.
func some(words []string, limit int, separator string) string {
	slices.Sort(words)
	words = slices.DeleteFunc(slices.Compact(words), func(word string) bool { return word == "" })
	if len(words) > limit {
		return strings.Join(words[:limit], separator) + " and more"
	}
	return strings.Join(words, separator)
}

// next falls back on the culprit, and then on CheckCommand.
func (d *Definition) next(f *finding.Finding, access finding.Access) string {
	culprit, describe := finding.Target{}, ""
	switch parts := strings.SplitN(f.Culprit, "/", 3); len(parts) {
	case 2:
		culprit, describe = finding.Target{Kind: parts[0], Name: parts[1]}, "kubectl describe {kind} {name}"
	case 3:
		culprit, describe = finding.Target{Kind: parts[0], Namespace: parts[1], Name: parts[2]}, "kubectl -n {namespace} describe {kind} {name}"
	}
	return cmp.Or(access.AimCommand(fill(d.Next, f.Target, f.Subject)), access.AimCommand(cmp.Or(fill(describe, culprit, ""), CheckCommand)))
}

// fill returns nothing for a command that lacks a name, or is for another platform.
func fill(command string, target finding.Target, subject string) string {
	complete := command != "" && target.Script(finding.Step{Run: command}) != ""
	command = placeholder.ReplaceAllStringFunc(command, func(name string) string {
		if name == "{subject}" {
			return finding.Quote(subject)
		}
		value := target.Script(finding.Step{Run: name})
		complete = complete && value != strings.ToUpper(strings.Trim(name, "{}"))
		return value
	})
	if !complete {
		return ""
	}
	return command
}
