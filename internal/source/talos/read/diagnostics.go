package read

import (
	"slices"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var diagnosticsKey = Key{"runtime", "Diagnostics.runtime.talos.dev", ""}

var diagnostics = &Reader{
	Input:  state.Machines,
	Fill:   Into(func(n *state.TalosNode) *state.View[[]state.Diagnostic] { return &n.Diagnostics }, readDiagnostics),
	Repeat: func(n *state.TalosNode) bool { return len(n.Diagnostics.Current()) > 0 || controlPlaneIsUnwell(n) },
	Watch:  []Key{diagnosticsKey},
	Lags:   true,
}

func readDiagnostics(j *Job) ([]state.Diagnostic, error) {
	listed, err := List(j, diagnosticsKey, diagnosticOf)
	return slices.Clone(AtMost(listed, maxEntries)), err
}

func diagnosticOf(r Resource) (state.Diagnostic, error) {
	var spec struct {
		Message string   `yaml:"message"`
		Details []string `yaml:"details"`
	}
	err := r.Decode(&spec)
	return state.Diagnostic{ID: redact.Name(r.ID), Message: redact.Text(spec.Message), Details: cleanAll(spec.Details), Since: r.Created}, err
}
