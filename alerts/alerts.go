// Package alerts holds the Prometheus rules, which are generated from the checks.
package alerts

//go:generate go run ./generate

import (
	"bytes"
	"embed"
	"fmt"
	"maps"
	"regexp"

	"go.yaml.in/yaml/v3"
)

const (
	// ClusterLabel tells clusters apart in the rules. It may be absent.
	ClusterLabel = "cluster"
	// RulesPath is the rule file, in Files and in the alerts folder.
	RulesPath = "rules/talos-health.yml"
	// RunbookBase and an alert's name with ".md" make its runbook_url.
	RunbookBase = "https://github.com/taloshealthexporter/talos-health-exporter/blob/main/alerts/runbooks/"
)

// Files holds the rule file.
//
//go:embed rules/*.yml
var Files embed.FS

// File is a Prometheus rule file, and the spec of a PrometheusRule.
type File struct {
	Groups []Group `yaml:"groups"`
}

// Group is a list of rules that are evaluated in order.
type Group struct {
	Name     string `yaml:"name"`
	Interval string `yaml:"interval"`
	Rules    []Rule `yaml:"rules"`
}

// Rule is an alert, or a recording rule that alerts depend on.
type Rule struct {
	Record      string            `yaml:"record,omitempty"`
	Alert       string            `yaml:"alert,omitempty"`
	Expr        string            `yaml:"expr"`
	For         string            `yaml:"for,omitempty"`
	Labels      map[string]string `yaml:"labels,omitempty"`
	Annotations map[string]string `yaml:"annotations,omitempty"`
}

// Load parses the rules, which the caller may change.
func Load() (File, error) {
	text, err := Files.ReadFile(RulesPath)
	if err != nil {
		return File{}, err
	}
	return Parse(text)
}

// Parse reads a rule file.
func Parse(text []byte) (file File, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil {
		return File{}, fmt.Errorf("parse the rules: %w", err)
	}
	return file, nil
}

// Alerts lists the alerts, without the recording rules.
func (f File) Alerts() []Rule {
	var alerts []Rule
	for _, group := range f.Groups {
		for _, rule := range group.Rules {
			if rule.Alert != "" {
				alerts = append(alerts, rule)
			}
		}
	}
	return alerts
}

var (
	clusterWord    = regexp.MustCompile(`\b` + ClusterLabel + `\b`)
	templateAction = regexp.MustCompile(`\{\{.*?\}\}`)
)

// WithClusterLabel returns the rule with another name for ClusterLabel, in its
// expression and its annotations' templates. Prose is left as it is.
func (r Rule) WithClusterLabel(name string) Rule {
	rename := func(code string) string { return clusterWord.ReplaceAllLiteralString(code, name) }
	r.Expr = rename(r.Expr)
	r.Annotations = maps.Clone(r.Annotations)
	for key, text := range r.Annotations {
		r.Annotations[key] = templateAction.ReplaceAllStringFunc(text, rename)
	}
	return r
}
