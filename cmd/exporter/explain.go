package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/explain"
	"github.com/taloshealthexporter/talos-health-exporter/internal/report"
)

func explainFiles(f *flags) (exitCode, error) {
	explainer := explain.New()
	for _, name := range f.files {
		if err := explainFile(explainer, name); err != nil {
			return exitUnknown, err
		}
	}
	result := report.Result{Findings: explainer.Findings()}
	if len(result.Findings) == 0 {
		scope := "The input has no failure message that explain recognises, which does not show that all is well."
		if lines := explainer.Unrecognised(); len(lines) > 0 {
			scope += "\nIts most telling lines:\n  " + strings.Join(lines, "\n  ")
		}
		return exitOK, printResult(f, result, report.TextOptions{Scope: scope})
	}
	return exitFindings, printResult(f, result, report.TextOptions{Scope: "Logs show what happened once; check shows what is wrong now."})
}

func explainFile(explainer *explain.Explainer, name string) error {
	// kingpin hands over a lone dash as an empty argument.
	if name == "-" || name == "" {
		return explainer.Read("standard input", os.Stdin)
	}
	file, err := os.Open(name)
	if err != nil {
		return fmt.Errorf("explain: %w", err)
	}
	defer func() { _ = file.Close() }()
	return explainer.Read(name, file)
}
