// Command generator writes the dashboards' JSON into the current folder.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

const (
	fleetUID   = "talos-health-fleet"
	clusterUID = "talos-health-cluster"
	tag        = "talos-health"
)

var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

func main() {
	files, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(name, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns each dashboard by its file name.
func generate() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, b := range []*board{fleet(), cluster()} {
		built, err := b.Build()
		if err != nil {
			return nil, fmt.Errorf("building a dashboard: %w", err)
		}
		// The SDK's default would hide the link in a menu.
		for i := range built.Links {
			built.Links[i].Placement = nil
		}
		for i, item := range built.Panels {
			if id := uint32(i + 1); item.Panel != nil {
				item.Panel.Id = &id
			} else {
				item.RowPanel.Id = id
			}
		}
		var content bytes.Buffer
		encoder := json.NewEncoder(&content)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(built); err != nil {
			return nil, fmt.Errorf("encoding %s: %w", *built.Uid, err)
		}
		files[*built.Uid+".json"] = content.Bytes()
	}
	return files, nil
}

// board builds the classic schema, the one that every Grafana can load.
type board = dashboard.DashboardBuilder //nolint:staticcheck // See above.

func newBoard(uid, title, description string) *board {
	b := dashboard.NewDashboardBuilder(title) //nolint:staticcheck // See board.
	return b.Uid(uid).Description(description).Tags([]string{tag, "kubernetes"}).
		Time("now-3h", "now").Refresh("30s").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		Link(dashboard.NewDashboardLinkBuilder("Talos health").Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{tag}).IncludeVars(true).KeepTime(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
}
