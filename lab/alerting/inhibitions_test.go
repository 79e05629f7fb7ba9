package alerting

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/lab/loopback"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
)

// Each case lists alerts that fire together, as "Name label=value". Those that
// Alertmanager should mute begin with a minus.
var inhibitions = [][]string{
	{
		"EtcdQuorumLost", "NodeDown node=cp2", "SandboxFailing node=w1", "HealthCredentialExpiring",
		"-APIServerNoneReady", "-ClusterEndpointDown", "-LeaseNotRenewed", "-EtcdMemberUnhealthy node=cp1", "-MirrorPodMissing node=cp1",
	},
	{"EtcdAlarm", "ServiceUnhealthy node=cp1", "-EtcdSpaceLow", "-EtcdWritesFailing", "-ManifestNotApplied"},
	{"APIServerNoneReady", "StaticPodNotRunning node=cp1", "-APIServerUnhealthy node=cp1", "-ClusterEndpointDown", "-WebhookFailingClosed"},
	{"NodeDown node=w1", "ServiceUnhealthy node=w2", "RBACObjectMissing", "-ServiceUnhealthy node=w1", "-ApidDown node=w1"},
	{"SandboxesFailingOnMostNodes", "-SandboxFailing node=w1", "-CNIAgentDown node=w2"},
	{"SandboxFailing node=w1", "CNIAgentDown node=w2", "-CNIAgentDown node=w1"},
	{"MirrorPodMissing node=cp1 static_pod=kube-apiserver", "MirrorPodAtRisk static_pod=kube-scheduler", "-MirrorPodAtRisk static_pod=kube-apiserver"},
	// Nothing from the clusters above reaches this one.
	{"LeaseNotRenewed", "ServiceUnhealthy node=w1", "EtcdSpaceLow"},
}

func TestInhibitions(t *testing.T) {
	group, err := process.NewGroup()
	must(t, err)
	t.Cleanup(func() { _ = group.Close() })
	network, err := loopback.NewNetwork()
	must(t, err)
	t.Cleanup(func() { _ = network.Close() })
	receiver, err := listen(network.AddrPort(1, 5001).String(), nil)
	must(t, err)
	t.Cleanup(func() { _ = receiver.server.Close() })
	s := &Stack{Receiver: receiver, speed: RealTime, group: group}
	must(t, s.startAlertmanager(t.Context(), network.AddrPort(1, 9093).String()))

	labelsOf := map[string]map[string]string{}
	for _, rule := range loadRules(t).Alerts() {
		labelsOf[rule.Alert] = rule.Labels
	}
	type alert struct {
		Labels      map[string]string              `json:"labels"`
		Annotations map[string]string              `json:"annotations"`
		Status      struct{ InhibitedBy []string } `json:"status,omitzero"`
	}
	var sent []alert
	for i, together := range inhibitions {
		for _, text := range together {
			fields := strings.Fields(strings.TrimPrefix(text, "-"))
			labels := maps.Clone(labelsOf["Talos"+fields[0]])
			if labels == nil {
				t.Fatalf("no alert is Talos%s", fields[0])
			}
			labels["alertname"] = "Talos" + fields[0]
			// The first cluster goes without the label.
			if i > 0 {
				labels["cluster"] = fmt.Sprint("c", i)
			}
			for _, pair := range fields[1:] {
				name, value, _ := strings.Cut(pair, "=")
				labels[name] = value
			}
			sent = append(sent, alert{Labels: labels, Annotations: map[string]string{"case": text}})
		}
	}
	body, err := json.Marshal(sent)
	must(t, err)
	resp, err := http.Post(s.AlertmanagerURL+"/api/v2/alerts", "application/json", bytes.NewReader(body))
	must(t, err)
	must(t, resp.Body.Close())

	(&lab{speed: Fast}).poll(t, func(ctx context.Context) error {
		body, err := get(ctx, s.AlertmanagerURL+"/api/v2/alerts")
		if err != nil {
			return err
		}
		var held []alert
		if err := json.Unmarshal(body, &held); err != nil {
			return err
		}
		total := len(held)
		wrong := slices.DeleteFunc(held, func(a alert) bool {
			return strings.HasPrefix(a.Annotations["case"], "-") == (len(a.Status.InhibitedBy) > 0)
		})
		if total != len(sent) || len(wrong) > 0 {
			return fmt.Errorf("it holds %d alerts of %d, and is wrong about %v", total, len(sent), wrong)
		}
		return nil
	})
}
