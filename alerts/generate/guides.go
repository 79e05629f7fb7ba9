package main

import (
	"maps"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// guides holds a guide for each alert, by its name.
var guides = func() map[string]guide {
	all := map[string]guide{}
	for _, subject := range []map[string]guide{podGuides, etcdGuides, apiServerGuides, nodeGuides, exporterGuides} {
		maps.Copy(all, subject)
	}
	return all
}()

// unalerted are the problems that have no alert, and why.
var unalerted = []struct {
	problem finding.Problem
	reason  string
}{
	{"node_undersized", "A machine's size is chosen when it is built, and does not change by itself. What a small one leads to has alerts of its own."},
	{"version_skew", "Every upgrade passes through it, some for days. The harm that it can do, RBAC that a newer worker lacks, has an alert."},
}
