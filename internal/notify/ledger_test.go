package notify

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/internal/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func define(name string, severity finding.Severity) *alerting.Definition {
	d := alerting.NewDefinition(check.Alert{Name: name, Severity: severity, Summary: "Pods do not start.", Labels: []check.Label{check.ByNode}})
	d.Collector = "cni"
	return d
}

var warning, critical = define("Slow", finding.Warning), define("Broken", finding.Critical)

// instances reads words such as w1 (a warning fires), w1! (a critical alert does),
// w1? (a warning is pending) and w1- (one that fires has since been muted).
func instances(words string) (all []alerting.Instance) {
	for word := range strings.FieldsSeq(words) {
		node := strings.TrimRight(word, "!?-")
		i := alerting.Instance{
			Alert: warning, Values: []string{node}, Due: !strings.Contains(word, "-"), Firing: !strings.Contains(word, "?"),
			Findings: []*finding.Finding{{
				Labels:   finding.Labels{Problem: network.SandboxFailing.ID, Severity: finding.Warning, Node: node, Culprit: "DaemonSet/kube-system/net"},
				Evidence: []string{"no subnet file"}, Fix: "kubectl get pods && true",
			}},
		}
		if strings.Contains(word, "!") {
			i.Alert = critical
		}
		all = append(all, i)
	}
	return all
}

func TestWhatIsTold(t *testing.T) {
	// A step lasts until the next. "scraped" among its words means that Prometheus is there.
	type steps map[time.Duration]string
	const minute = time.Minute
	for name, test := range map[string]struct {
		steps        steps
		mirror, only bool
		want         string
	}{
		"a pending alert is no news":           {steps: steps{0: "w1?", minute: ""}},
		"many nodes are one message":           {steps: steps{0: "w1 w2 w3", minute: "w3", 2 * minute: ""}, want: "0s +w1 +w2 +w3, 2m0s -w1 -w2 -w3"},
		"it waits for nodes that are close":    {steps: steps{0: "w1 w2?", 10 * time.Second: "w1 w2"}, want: "10s +w1 +w2"},
		"but not for long":                     {steps: steps{0: "w1 w2?"}, want: "30s +w1"},
		"what ends while it waits is not told": {steps: steps{0: "w1 w2?", 10 * time.Second: ""}},
		"a spreading fault is told in batches": {steps: steps{0: "w1", minute: "w1 w2", 2 * minute: "w2 w3"}, want: "0s +w1, 5m0s -w1 +w2 +w3"},
		"a node that fails again is news":      {steps: steps{0: "w1 w2", minute: "w1", 20 * minute: "w1 w2"}, want: "0s +w1 +w2, 20m0s +w1 +w2"},
		"critical goes first, and is repeated": {steps: steps{0: "w1 w2!"}, want: "0s +w2, 0s +w1, 1h0m0s +w2"},
		"min_severity":                         {steps: steps{0: "w1 w2!", minute: ""}, only: true, want: "0s +w2, 1m0s -w2"},
		"nothing while it is scraped":          {steps: steps{0: "scraped w1!", 65 * minute: "scraped"}},
		"it takes over what fires":             {steps: steps{0: "scraped w1 w2-", 3 * minute: "w1 w2-"}, want: "3m0s +w1"},
		"what it announced, it resolves":       {steps: steps{0: "w1!", minute: "scraped w1! w2!", 65 * minute: "scraped w2!"}, want: "0s +w1, 1h5m0s -w1"},
		"a mute does not end what fires":       {steps: steps{0: "w1", minute: "w1-"}, want: "0s +w1"},
		"Alertmanager hears of everything": {
			steps: steps{0: "w1- w2?", 10 * time.Second: "w1 w2", 20 * time.Second: "scraped w2", 2 * minute: "scraped"}, mirror: true,
			want: "0s +w1, 10s +w1 +w2, 20s -w1 +w2, 1m20s +w2, 2m0s -w2",
		},
	} {
		l, start := ledger{mirror: test.mirror, incidents: map[string]*incident{}}, time.Now()
		m := moment{report: &check.Report{}, config: config.Default().Notify, speed: 1}
		if test.only {
			m.config.MinSeverity = finding.Critical
		}
		var got []string
		for at := time.Duration(0); at < 70*minute; at += lookInterval {
			if words, changed := test.steps[at]; changed {
				words, scraped := strings.CutPrefix(words, "scraped")
				m.alerts, m.active = &alerting.Status{Instances: instances(words)}, !scraped
			}
			m.now = start.Add(at)
			for _, message := range l.update(m) {
				text := fmt.Sprint(at)
				for _, a := range message.alerts {
					text += map[bool]string{true: " +", false: " -"}[a.firing()] + a.Values[0]
				}
				got = append(got, text)
			}
		}
		if text := strings.Join(got, ", "); text != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, text, test.want)
		}
	}
}

func TestLabelsStayAsTheyBegan(t *testing.T) {
	l := ledger{incidents: map[string]*incident{}}
	m := moment{now: time.Now(), report: &check.Report{Cluster: "admin@attic"}, config: config.Default().Notify, speed: 1, active: true}
	m.config.Labels, m.alerts = map[string]string{"site": "a", "node": "other", "unset": ""}, &alerting.Status{Instances: instances("w1")}
	began := l.update(m)
	m.report, m.alerts = &check.Report{Cluster: "attic"}, &alerting.Status{}
	for _, message := range slices.Concat(began, l.update(m)) {
		if got := message.alerts[0].labels.String(); got != `{alertname="Slow", cluster="admin@attic", collector="cni", node="w1", severity="warning", site="a"}` {
			t.Error(got)
		}
	}
	if len(l.incidents) > 0 {
		t.Error("an incident that has ended is remembered")
	}
}

func TestAnAlertThatWasOnlyOutOfSightIsNotCalledResolved(t *testing.T) {
	for blind, want := range map[time.Duration]string{time.Minute: "RESOLVED", alerting.HoldLimit: "UNKNOWN"} {
		l, held := ledger{incidents: map[string]*incident{}}, instances("w1!")
		m := moment{now: time.Now(), report: &check.Report{}, alerts: &alerting.Status{Instances: held}, config: config.Default().Notify, speed: 1, active: true}
		held[0].Held, held[0].LastSeen = true, m.now
		l.update(m)
		m.now, m.alerts = m.now.Add(blind), &alerting.Status{}
		end := l.update(m)[0]
		for _, text := range []string{end.paragraphs()[0], string(end.apiAlerts()[0].Annotations["description"])} {
			if !strings.HasPrefix(end.title(""), want) || strings.Contains(text, "may not be fixed") != (want == "UNKNOWN") {
				t.Errorf("after %s: %s: %s", blind, end.title(""), text)
			}
		}
	}
}
