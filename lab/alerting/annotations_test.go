package alerting

import (
	"fmt"
	"strings"
	"testing"
	"text/template"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
)

type sample struct{ Labels map[string]string }

// expansion runs an alert's description against a schema in place of data, so
// that reading a label that cannot be there is an error.
type expansion struct {
	schema
	// value gives each label's value, and matches says whether queries find anything.
	value   func(label string) string
	matches bool
}

func (e expansion) sampleOf(expr string) (sample, error) {
	has, faults := e.check(expr)
	if len(faults) > 0 {
		return sample{}, fmt.Errorf("%s: %s", expr, strings.Join(faults, "; "))
	}
	s := sample{Labels: map[string]string{}}
	for name := range has {
		s.Labels[name] = e.value(name)
	}
	return s, nil
}

func (e expansion) query(expr string) ([]sample, error) {
	s, err := e.sampleOf(expr)
	if err != nil {
		return nil, err
	}
	if parsed, err := parser.NewParser(parser.Options{}).ParseExpr(expr); err != nil || !readsOneCluster(parsed) {
		return nil, fmt.Errorf("%s reads other clusters too", expr)
	}
	if !e.matches {
		return nil, nil
	}
	return []sample{s}, nil
}

func (e expansion) describe(alert alerts.Rule) (string, error) {
	own, err := e.sampleOf(alert.Expr)
	if err != nil {
		return "", err
	}
	parsed, err := template.New(alert.Alert).Option("missingkey=error").Funcs(template.FuncMap{"query": e.query}).Parse("{{ $labels := .Labels }}" + alert.Annotations["description"])
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = parsed.Execute(&text, own)
	return text.String(), err
}

func TestAnnotationsUseWhatIsExported(t *testing.T) {
	rules := loadRules(t)
	s := newSchema(rules)
	// Unquoted in a query, this would not parse.
	const awkward = `a"'} \`
	for _, alert := range rules.Alerts() {
		for _, matches := range []bool{true, false} {
			if _, err := (expansion{s, func(string) string { return awkward }, matches}).describe(alert); err != nil {
				t.Error(err)
			}
		}
	}
}
