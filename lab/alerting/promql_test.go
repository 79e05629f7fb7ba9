package alerting

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	policy "github.com/taloshealthexporter/talos-health-exporter/internal/alerting"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/monitor"
)

type set map[string]bool

func setOf(lists ...[]string) set {
	s := set{}
	for _, name := range slices.Concat(lists...) {
		s[name] = true
	}
	return s
}

func (s set) list() []string { return slices.Sorted(maps.Keys(s)) }

var scraperLabels = []string{alerts.ClusterLabel, "job", "instance"}

// schema knows which series exist, and works out the labels of an expression.
type schema struct {
	// metrics holds each metric's labels, and values some labels' closed lists.
	metrics, values map[string]set
}

func loadRules(t *testing.T) alerts.File {
	t.Helper()
	rules, err := alerts.Load()
	must(t, err)
	return rules
}

func newSchema(rules alerts.File) schema {
	s := schema{
		metrics: map[string]set{"process_start_time_seconds": setOf(scraperLabels), "ALERTS": setOf([]string{"alertname", "alertstate"})},
		values:  map[string]set{"alertname": {}, "collector": {}, "problem": {}, "reason": setOf([]string{string("cordoned")})},
	}
	descs := slices.Concat(monitor.Metrics(), policy.NewSeries(collector.Checks).Descs())
	for _, c := range collector.All {
		descs = append(descs, check.Gauges(collector.Of(c))...)
		s.values["collector"][c.Name] = true
	}
	for _, desc := range descs {
		s.metrics[desc.Name] = setOf(desc.Labels, scraperLabels)
	}
	for _, entry := range collector.Catalogue {
		s.values["problem"][string(entry.ID)] = true
	}
	for mute := check.Maintenance; mute <= check.APIOutage; mute <<= 1 {
		s.values["reason"][mute.String()] = true
	}
	// Rules read each other and themselves, so go round until all have been fed.
	for range 3 {
		for _, group := range rules.Groups {
			for _, rule := range group.Rules {
				name := rule.Record
				if rule.Alert != "" {
					name, s.values["alertname"][rule.Alert] = "ALERTS", true
				}
				has, _ := s.check(rule.Expr)
				s.metrics[name] = setOf(s.metrics[name].list(), has.list(), slices.Collect(maps.Keys(rule.Labels)))
			}
		}
	}
	return s
}

// check returns the labels that the result may have, and what is wrong.
func (s schema) check(text string) (set, []string) {
	expr, err := parser.NewParser(parser.Options{}).ParseExpr(text)
	if err != nil {
		return nil, []string{err.Error()}
	}
	w := walker{schema: s, oneCluster: readsOneCluster(expr)}
	has := w.labels(expr)
	return has, w.faults
}

// readsOneCluster reports that every selector names a cluster.
func readsOneCluster(expr parser.Expr) bool {
	return !slices.ContainsFunc(parser.ExtractSelectors(expr), func(matchers []*labels.Matcher) bool {
		return !slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return m.Name == alerts.ClusterLabel && m.Type == labels.MatchEqual })
	})
}

type walker struct {
	schema
	oneCluster bool
	faults     []string
}

func (w *walker) fault(format string, args ...any) {
	w.faults = append(w.faults, fmt.Sprintf(format, args...))
}

func (w *walker) labels(node parser.Node) set {
	switch n := node.(type) {
	case *parser.VectorSelector:
		return w.selector(n)
	case *parser.AggregateExpr:
		has := w.labels(n.Expr)
		kept := w.keep(has, n.Grouping, !n.Without, n.Op.String())
		if n.Op == parser.TOPK || n.Op == parser.BOTTOMK {
			return has
		}
		return kept
	case *parser.BinaryExpr:
		return w.binary(n)
	}
	has := set{}
	for _, child := range parser.Children(node) {
		maps.Copy(has, w.labels(child))
	}
	if call, isCall := node.(*parser.Call); isCall && strings.HasPrefix(call.Func.Name, "label_") {
		text := func(i int) string { return call.Args[i].(*parser.StringLiteral).Val }
		last := len(call.Args)
		if call.Func.Name == "label_replace" {
			last--
		}
		for i := 3; i < last; i++ {
			if text(i) != "" && !has[text(i)] {
				w.fault("%s reads label %s, which is not there", call.Func.Name, text(i))
			}
		}
		has[text(1)] = true
	}
	return has
}

func (w *walker) selector(n *parser.VectorSelector) set {
	has, exported := w.metrics[n.Name]
	if !exported {
		w.fault("metric %q is not exported", n.Name)
		return set{}
	}
	for _, m := range n.LabelMatchers {
		if m.Name != model.MetricNameLabel && !has[m.Name] {
			w.fault("%s has no label %s", n.Name, m.Name)
		}
		known, closed := w.values[m.Name]
		if !closed || m.Value == "" {
			continue
		}
		for pattern := range strings.SplitSeq(m.Value, "|") {
			if !slices.ContainsFunc(known.list(), labels.MustNewMatcher(labels.MatchRegexp, m.Name, pattern).Matches) {
				w.fault("no %s is %q", m.Name, pattern)
			}
		}
	}
	return maps.Clone(has)
}

// keep applies by or on, which list the labels to keep, or their opposites.
func (w *walker) keep(has set, listed []string, only bool, operator string) set {
	for _, name := range listed {
		if !has[name] {
			w.fault("%s lists label %s, which is not there", operator, name)
		}
	}
	kept := maps.Clone(has)
	maps.DeleteFunc(kept, func(name string, _ bool) bool { return slices.Contains(listed, name) != only })
	// A cluster's id finds it under another name.
	if has[alerts.ClusterLabel] && !kept[alerts.ClusterLabel] && !kept["id"] && !w.oneCluster {
		w.fault("%s drops the cluster label", operator)
	}
	return kept
}

func (w *walker) binary(n *parser.BinaryExpr) set {
	left, right := w.labels(n.LHS), w.labels(n.RHS)
	both, m := setOf(left.list(), right.list()), n.VectorMatching
	if m == nil || n.LHS.Type() == parser.ValueTypeScalar || n.RHS.Type() == parser.ValueTypeScalar {
		return both
	}
	matched := w.keep(both, m.MatchingLabels, m.On, n.Op.String())
	switch {
	case n.Op == parser.LOR:
		return both
	case m.Card == parser.CardOneToOne:
		return matched
	case m.Card == parser.CardOneToMany:
		return setOf(right.list(), m.Include)
	}
	return setOf(left.list(), m.Include)
}

func TestQueriesUseWhatIsExported(t *testing.T) {
	rules := loadRules(t)
	s, queries := newSchema(rules), panelQueries(t)
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, query{rule.Alert + rule.Record, rule.Expr})
		}
	}
	for _, q := range queries {
		_, faults := s.check(q.expr)
		for _, fault := range faults {
			t.Errorf("%s: %s", q.where, fault)
		}
	}
}

func TestSchemaFindsFaults(t *testing.T) {
	s := newSchema(loadRules(t))
	for expr, want := range map[string]string{
		`talos_health_apid_down`:        "is not exported",
		`kube_node_info`:                "is not exported",
		`talos_health_apid_up{pod="x"}`: "has no label pod",
		`max by (cluster, service) (talos_health_service_healthy)`:       "lists label service",
		`max by (node) (talos_health_apid_up)`:                           "drops the cluster label",
		`max without (cluster) (talos_health_apid_up)`:                   "drops the cluster label",
		`sum(talos_health_apid_up)`:                                      "drops the cluster label",
		`talos_health_apid_up and on (node) talos_health_node_ready`:     "drops the cluster label",
		`label_replace(talos_health_apid_up, "a", "$1", "host", "(.*)")`: "reads label host",
		`talos_health_finding{problem=~"etcd_slow|etcd_late"}`:           `no problem is "etcd_late"`,
		`ALERTS{alertname="TalosNothing"}`:                               "no alertname",
		`talos_health:mute{reason="holiday"}`:                            "no reason",
	} {
		if _, faults := s.check(expr); len(faults) != 1 || !strings.Contains(faults[0], want) {
			t.Errorf("%s: got %q, want one fault with %q", expr, faults, want)
		}
	}
}
