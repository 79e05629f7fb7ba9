package main

import (
	"fmt"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/table"

	"github.com/taloshealthexporter/talos-health-exporter/collector/health"
)

const maxGridNodes = 30

// gridLook names the values of gridCells. Grafana orders rows and columns as
// they first appear, so sorting by these puts the cluster, then failures, first.
var gridLook = states(word("·", plain), word("✓", good), word("✓ passing", good), word("✕ failing", bad), word("✕ failing", bad))

// gridCells has a value for each check that is decided, and each node.
func (s scope) gridCells() string {
	nodes := fmt.Sprintf("group by (node) (%s)", s.series("node_info"))
	passing, failing := s.minBy("check", "check_passing"), s.maxBy("check, node", "node_check_failing")
	// PromQL has no cross product, so the nodes are repeated for each check.
	var pairs []string
	for _, check := range health.Names() {
		pairs = append(pairs, withLabel(nodes, "check", check))
	}
	cells := union("3 * "+failing, fmt.Sprintf("(%s)\n* on (check) group_left () %s", union(pairs...), passing))
	shown := fmt.Sprintf("topk(%d, count by (node) (%s) or 0 * %s)", maxGridNodes, failing, nodes)
	return fmt.Sprintf("sort_desc(%s)", union(
		withLabel("4 - 2 * "+passing, "node", "Whole cluster"),
		fmt.Sprintf("((%s)\nand on (node) %s)", cells, shown),
	))
}

// groupingToMatrix holds the options of the transformation of that name.
type groupingToMatrix struct {
	Column string `json:"columnField"`
	Row    string `json:"rowField"`
	Value  string `json:"valueField"`
	Empty  string `json:"emptyValue"`
}

func gridPanel() *table.PanelBuilder {
	description := fmt.Sprintf("The checks of talosctl health, failures first, for at most %d nodes. ✓: no node fails the check. ·: this node is not known to fail it. A check that is skipped or cannot be decided has no row.", maxGridNodes)
	return baseTable("Checks by node", description, gridLook).Span(fullWidth).Height(18).
		WithTarget(tableQuery(0, thisCluster.gridCells())).
		WithTransformation(dashboard.DataTransformerConfig{Id: "groupingToMatrix", Options: groupingToMatrix{Column: "node", Row: "check", Value: "Value", Empty: "null"}}).
		OverrideByName(`check\node`, []dashboard.DynamicConfigValue{{Id: "displayName", Value: "Check"}, {Id: "custom.width", Value: 300}})
}
