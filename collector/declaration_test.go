package collector

import (
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// holdToDeclaration fails a check that sets, reports or reads what it does not declare.
func (w *world) holdToDeclaration(t *testing.T, r *check.Result) {
	t.Helper()
	name := runtime.FuncForPC(reflect.ValueOf(r.Check.Judge).Pointer()).Name()
	if r.Panic != "" {
		t.Fatalf("%v\n%s", r.Unchecked, r.Panic)
	}
	for _, sample := range r.Samples {
		if !slices.Contains(r.Check.Gauges, sample.Desc) || len(sample.Labels) != len(sample.Desc.Labels) {
			t.Errorf("%s: %s is not declared, or has the wrong labels", name, sample.Desc.Name)
		}
	}
	for _, f := range r.Findings {
		if _, listed := check.Catalogue(r.Check.Problems).Find(f.Problem).Cause(f.Cause); !listed || f.Fix == "" {
			t.Errorf("%s: %s with cause %s is not declared, or has no fix", name, f.Problem, f.Cause)
		}
		if f.Severity == finding.Critical && !pages()[f.Problem] {
			t.Errorf("%s: %s is critical, and no alert for it is", name, f.Problem)
		}
		for _, cover := range f.Cover {
			if !slices.Contains(Catalogue, Catalogue.Find(cover.Problem)) {
				t.Errorf("%s: there is no problem %s", name, cover.Problem)
			}
		}
		expectInertComments(t, f.Fix)
	}
	if all, declared := describe(r), describe(r.Check.Run(w.only(r.Check).cluster())); all != declared {
		t.Errorf("%s reads an input that it does not declare. With all:\n%s\nWith those declared:\n%s", name, all, declared)
	}
}

// pages has the problems that have a critical alert.
var pages = sync.OnceValue(func() map[finding.Problem]bool {
	paged := map[finding.Problem]bool{}
	for _, d := range alerting.Define(Checks) {
		for _, problem := range d.Problems {
			paged[problem.ID] = paged[problem.ID] || d.Severity == finding.Critical
		}
	}
	return paged
})

func describe(r *check.Result) string {
	var lines []string
	for _, sample := range r.Samples {
		lines = append(lines, fmt.Sprint(sample.Desc.Name, sample.Labels, sample.Value))
	}
	for _, f := range r.Findings {
		lines = append(lines, fmt.Sprint(f.Labels, f.Evidence, f.Fix))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// only returns the world with nothing read but what the check declares.
func (w *world) only(c *check.Check) *world {
	kubeInputs, talosInputs := check.Inputs([]*check.Check{c})
	declared := slices.Concat(kubeInputs, talosInputs, c.Uses)
	only := *w
	if w.kube != nil {
		only.kube = keepInputs(*w.kube, declared)
	}
	if w.talos != nil {
		only.talos = new(*w.talos)
		only.talos.Nodes = nil
		for _, n := range w.talos.Nodes {
			only.talos.Nodes = append(only.talos.Nodes, keepInputs(*n, declared))
		}
	}
	return &only
}

func keepInputs[T state.Kubernetes | state.TalosNode](views T, inputs []state.Input) *T {
	for field, value := range reflect.ValueOf(&views).Elem().Fields() {
		if input := state.Input(field.Tag.Get("input")); input != "" && !slices.Contains(inputs, input) {
			value.SetZero()
		}
	}
	return &views
}

// Interactive zsh runs a pasted comment as a command.
func expectInertComments(t *testing.T, fix string) {
	t.Helper()
	for line := range strings.SplitSeq(fix, "\n") {
		if strings.HasPrefix(line, "#") && strings.ContainsAny(quoted.ReplaceAllString(line, ""), "'\"`$;|<>&()!*?{}") {
			t.Errorf("a shell could act on the comment %q", line)
		}
	}
}

// quoted is a name from the cluster, made inert.
var quoted = regexp.MustCompile(` '[^']*'`)

func TestTheCatalogueIsComplete(t *testing.T) {
	snakeCase := regexp.MustCompile(`^[a-z0-9]+(_[a-z0-9]+)*$`)
	for _, problem := range Catalogue {
		if !snakeCase.MatchString(string(problem.ID)) || Catalogue.Find(problem.ID) != problem || problem.Title == "" || problem.Impact == "" || len(problem.Steps) == 0 {
			t.Errorf("%s lacks a name of its own, a title, an impact or a fix", problem.ID)
		}
		steps := slices.Clone(problem.Steps)
		for _, entry := range problem.AllCauses() {
			if !snakeCase.MatchString(string(entry.Cause)) || entry.Meaning == "" {
				t.Errorf("%s: %s lacks a proper name or a meaning", problem.ID, entry.Cause)
			}
			steps = append(steps, entry.Steps...)
		}
		for _, step := range steps {
			expectInertComments(t, finding.Target{}.Script(finding.Step{Say: step.Say}))
		}
	}
	if len(Of(All...)) != len(Checks) {
		t.Error("a check names a collector that is not listed")
	}
}
