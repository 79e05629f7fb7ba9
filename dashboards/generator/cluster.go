package main

import (
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/table"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

var (
	nodeColumn  = labelColumn("Node", "node")
	faultColumn = labelColumn("Fault", "problem")
)

func cluster() *board {
	clusters := fmt.Sprintf("label_values(%s, cluster)", allClusters.series("build_info"))
	b := newBoard(clusterUID, "Talos health / Cluster", "What talos-health-exporter finds wrong in one cluster, and the state behind it.").
		WithVariable(dashboard.NewQueryVariableBuilder("cluster").Label("Cluster").
			Description("Empty where the series have no cluster label.").
			Datasource(datasource).Query(dashboard.StringOrMap{String: &clusters}).Definition(clusters).
			Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc))
	for _, section := range []struct {
		title string
		add   func(*board, scope)
	}{
		{"Findings", addFindings}, {"Nodes", addNodes}, {"Disks, kernel and network", addMachines},
		{"Static pods", addStaticPods}, {"CNI", addCNI}, {"RBAC", addRBAC},
		{"etcd", addEtcd}, {"API server and webhooks", addAPIServer}, {"Exporter", addExporter},
	} {
		section.add(b.WithRow(dashboard.NewRowBuilder(section.title)), thisCluster)
	}
	return b
}

// named gives the rows of a table of faults their Fault column.
func named(fault, expr string) string { return withLabel(expr, faultColumn.label, fault) }

func addFindings(b *board, s scope) {
	const countHelp = "Findings of this severity. Unknown means that there are none, while a collector is blind."
	b.WithPanel(statPanel("Status", statusHelp, s.status(), statusLook)).
		WithPanel(statPanel("Critical", countHelp, s.findingCount(finding.Critical), faultCount(bad))).
		WithPanel(statPanel("Warnings", countHelp, s.findingCount(finding.Warning), faultCount(caution))).
		WithPanel(statPanel("Nodes not ready", "Kubernetes Nodes that are not Ready.", s.countOf(0, "node", "node_ready"), faultCount(bad))).
		WithPanel(statPanel("API servers ready", "Instances that pass /readyz.", s.countOf(1, "address", "apiserver_ready"), someNeeded)).
		WithPanel(statPanel("etcd can lose", "How many more voters etcd can lose. Negative without quorum. Needs the Talos API.", s.minBy("cluster", "etcd_failure_tolerance"), toleration)).
		WithPanel(faultTable("Current findings", "What is wrong now, worst first. The check command and the status page add the evidence and the fix.",
			s.worstFirst(), nil, findingColumns...).Span(fullWidth).Height(10).Filterable(true)).
		WithPanel(graphPanel("Findings over time", "Findings by problem. A gap is a time when the exporter could not tell.", "none",
			line{"{{problem}}", s.zeroWhileSeeing(fmt.Sprintf("count by (problem) (%s)", s.maxBy(findingLabels, "finding")), "problem")},
		).Span(fullWidth).Height(6).Decimals(0))
}

func addNodes(b *board, s scope) {
	subject := func(label, expr string) string {
		return fmt.Sprintf("max by (node, subject) (%s)", copyLabel(expr, label, "subject"))
	}
	faults := union(
		named("apid does not answer", s.minBy("node", "apid_up")+" == 0"),
		named("service unhealthy", subject("talos_service", s.series("service_healthy")+" == 0")),
		named("condition unmet", subject("condition", s.series("machine_condition_unmet"))),
		named("diagnostic", subject("diagnostic", s.series("machine_diagnostic"))),
		named("controller failing", subject("controller", s.series("controller_failing"))),
		named("manifest not applied", subject("manifest", s.series("manifest_not_applied"))),
		named("under pressure", subject("condition", s.series("node_pressure"))),
		named("stuck on task", s.maxBy("node, subject", "finding", `problem="machine_stuck"`)),
		named("in maintenance", subject("reason", s.series("node_maintenance_start_timestamp_seconds"))),
	)
	b.WithPanel(gridPanel()).
		WithPanel(tablePanel("Nodes", "Every node that Kubernetes or Talos knows.", s.maxBy("node, role, talos_version, kubelet_version", "node_info"),
			nodeColumn, labelColumn("Role", "role"), labelColumn("Talos", "talos_version"), labelColumn("Kubelet", "kubelet_version"),
			valueColumn("Ready", s.minBy("node", "node_ready"), yesIsGood),
			valueColumn("apid answers", s.minBy("node", "apid_up"), yesIsGood),
		).SortBy([]cog.Builder[common.TableSortByFieldState]{sortedBy("Ready", false)})).
		WithPanel(faultTable("Machine faults", "Services, conditions, diagnostics and controllers of the Talos nodes that answer, and nodes that are under pressure, stuck or in maintenance.",
			faults, []string{"apid", "machine", "controller"}, nodeColumn, faultColumn, labelColumn("Of", "subject")))
}

func addMachines(b *board, s scope) {
	faults := func(title, description, name string) *table.PanelBuilder {
		var problems []string
		for _, problem := range check.CatalogueOf(collector.Of(collector.Collector{Name: name})) {
			problems = append(problems, string(problem.ID))
		}
		return faultTable(title, description, s.maxBy("node, problem, cause, subject", "finding", fmt.Sprintf("problem=~%q", strings.Join(problems, "|"))),
			[]string{name}, faultColumn, nodeColumn, labelColumn("Cause", "cause"), labelColumn("Of", "subject"))
	}
	b.WithPanel(faults("Kernel faults", "Failing disks, damaged filesystems, OOM kills, stalled storage and dropped traffic, from the kernel's log.", "kernel")).
		WithPanel(faults("Network faults", "Links, routes, firewalls, node IPs, the VIP, KubeSpan, KubePrism, DNS, time and discovery.", "network")).
		WithPanel(faults("Volume faults", "Talos volumes that have failed, are missing or are nearly full.", "volume")).
		WithPanel(graphPanel("Fullest volumes", "EPHEMERAL of the ten fullest nodes, and any other volume that is nearly full. By default the kubelet evicts pods from 85%.", "percentunit",
			line{"{{node}} {{volume}}", "topk(10, " + s.maxBy("node, volume", "volume_used_ratio") + ")"}))
}

func addStaticPods(b *board, s scope) {
	const labels = "node, object_namespace, static_pod"
	b.WithPanel(tablePanel("Static pods", "Each expected static pod: whether it runs, whether Kubernetes has a current mirror of it, and whether that would be refused if it were created again.", "",
		nodeColumn, labelColumn("Namespace", "object_namespace"), labelColumn("Static pod", "static_pod"),
		valueColumn("Running", s.minBy(labels, "static_pod_running"), yesIsGood),
		valueColumn("Mirror", s.maxBy(labels, "mirror_pod_mismatch"), states(word("Current", good), word("Missing or stale", bad))),
		valueColumn("Next mirror", s.maxBy(labels, "mirror_pod_at_risk"), states(word("No known refusal", good), word("At risk", caution))),
	).Span(fullWidth).Height(11).SortBy([]cog.Builder[common.TableSortByFieldState]{sortedBy("Mirror", true)}))
}

func addCNI(b *board, s scope) {
	stuck := s.maxBy("node, plugin, cause", "cni_sandbox_failing_pods")
	faults := union(
		named("sandboxes failing", stuck),
		named("CNI not initialised", s.maxBy("node", "cni_not_initialized")),
		named("agent not ready", fmt.Sprintf("max by (node, plugin) (%s)", copyLabel(s.series("cni_agent_ready")+" == 0", "agent", "plugin"))),
	)
	attempts := fmt.Sprintf("sum by (plugin, cause) (max by (node, plugin, cause) (%s))", s.rate("cni_sandbox_failures_total"))
	b.WithPanel(faultTable("Pod network faults", "Nodes where pods get no sandbox, or where the CNI agent is down.",
		faults, []string{"cni"}, nodeColumn, faultColumn, labelColumn("Plugin", "plugin"), labelColumn("Cause", "cause")).Span(fullWidth).Height(6)).
		WithPanel(graphPanel("Stuck pods", "Pods with no sandbox, by cause.", "none",
			line{"{{plugin}} {{cause}}", s.zeroWhileSeeing("sum by (plugin, cause) ("+stuck+")", "cause", "cni")}).Decimals(0)).
		WithPanel(graphPanel("Failed sandbox attempts", "From events, which the kubelet stops sending after a while. Stuck pods is the one to trust.", "ops",
			line{"{{plugin}} {{cause}}", s.zeroWhileSeeing(attempts, "cause", "cni")}))
}

func addRBAC(b *board, s scope) {
	const labels = "kind, object_namespace, name"
	missing, broken, harmless := s.maxBy(labels, "rbac_object_missing"), s.maxBy(labels, "rbac_object_broken"), s.maxBy(labels, "rbac_object_harmless")
	faults := union(
		named("missing", missing+" == 1 unless "+harmless), named("broken", broken+" unless "+harmless),
		named("missing, no known harm", missing+" == 1 and "+harmless), named("broken, no known harm", broken+" and "+harmless),
	)
	b.WithPanel(statPanel("RBAC objects watched", "Roles and bindings that this cluster is expected to have.", "count("+missing+")",
		look{steps: []dashboard.Threshold{from(0, plain)}}).Height(6)).
		WithPanel(faultTable("RBAC faults", "Expected roles and bindings that are gone, or that lack rules, a subject or their role.",
			faults, []string{"rbac"}, labelColumn("Name", "name"), labelColumn("Kind", "kind"), labelColumn("Namespace", "object_namespace"), faultColumn,
		).Span(fullWidth - statWidth).Height(6))
}
