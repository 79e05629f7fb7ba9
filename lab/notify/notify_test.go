package notify

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	"golang.org/x/sync/errgroup"

	"github.com/taloshealthexporter/talos-health-exporter/lab/alerting"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
)

const outage = "TalosSandboxesFailingOnMostNodes"

// One outage is seen by an exporter that nobody scrapes, and by one whose Prometheus then dies.
func TestFlannelFailsEverywhere(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 2)
	// The stack needs its target to answer, and the exporter needs the stack's address, which it reads at each send.
	urlFile := filepath.Join(t.TempDir(), "alertmanager-url")
	alone := watch(t, c, `{receivers: [{type: webhook, url: "SERVER/alone"}], heartbeat: {url: "SERVER/ok", fail_url: "SERVER/fail"}}`)
	scraped := watch(t, c, `{receivers: [{type: webhook, url: "SERVER/scraped"}, {type: alertmanager, url_file: `+urlFile+`}]}`, "--cluster.name="+alerting.Cluster)
	stack, err := alerting.Start(t.Context(), alerting.Options{Target: scraped.Address, Speed: speed()})
	must(t, err)
	t.Cleanup(func() { _ = stack.Close() })
	must(t, os.WriteFile(urlFile, []byte(stack.AlertmanagerURL+"\n"), 0o600))
	alone.awaitFirstBeat(t)

	broken := time.Now()
	onAllNodes(t, c, func(n *cluster.Node) error {
		return errors.Join(n.SetDaemonCrashing(t.Context(), "kube-flannel", true), n.AddStuckPod(t.Context(), cluster.StuckPod{
			Plugin: "flannel", Failure: "loadFlannelSubnetEnv failed: open /run/flannel/subnet.env: no such file or directory",
		}))
	})
	await(t, "the message and the failed heartbeat", func() bool { return len(alone.got("/alone")) > 0 && len(alone.got("/fail")) > 0 })
	first, failed := alone.got("/alone")[0], alone.got("/fail")[0]
	t.Logf("After the fault: message %s, failed heartbeat %s\n%v", first.at.Sub(broken).Round(time.Second), failed.at.Sub(broken).Round(time.Second), first.Alerts)
	if *realWaits && first.at.Sub(broken) > 3*time.Minute {
		t.Error("the message took over three minutes")
	}
	if labels := first.Alerts[0].Labels; labels["alertname"] != outage || labels["severity"] != "critical" || labels["cluster"] != "lab" {
		t.Errorf("labels: %v", labels)
	}
	for annotation, want := range map[string][]string{
		"description": {"flannel_subnet_env_missing", "DaemonSet/kube-system/kube-flannel", "nobody has scraped"},
		"root_cause":  {"3 nodes"}, "evidence": {"subnet.env"}, "fix": {"kubectl"}, "runbook_url": {outage},
	} {
		for _, text := range want {
			if got := first.Alerts[0].Annotations[annotation]; !strings.Contains(got, text) {
				t.Errorf("%s does not say %q: %s", annotation, text, got)
			}
		}
	}
	if got := alone.verdict(t); got != http.StatusServiceUnavailable {
		t.Errorf("/-/cluster-healthy gives %d in the outage", got)
	}

	await(t, "Prometheus's alert", func() bool { return len(stack.Notifications()) > 0 })
	time.Sleep(speed().Of(30 * time.Second))
	if early := scraped.got("/scraped"); len(early) > 0 || sentByExporter(t, stack) {
		t.Fatalf("the exporter sent something while Prometheus scraped it: %v", early)
	}
	stack.Prometheus.Kill()
	killed := time.Now()
	await(t, "the exporter to take over", func() bool { return len(scraped.got("/scraped")) > 0 && sentByExporter(t, stack) })
	t.Logf("After Prometheus died: message %s", scraped.got("/scraped")[0].at.Sub(killed).Round(time.Second))
	if held := heldAlerts(t, stack); len(held) != 1 || held[0].Fingerprint != stack.Notifications()[0].Fingerprint {
		t.Errorf("Alertmanager holds %v, want only the alert that Prometheus sent: %v", held, stack.Notifications())
	}
	if beats := alone.got("/ok"); beats[len(beats)-1].at.After(failed.at) {
		t.Error("the heartbeat said that all was well during the outage")
	}

	fixed := time.Now()
	onAllNodes(t, c, func(n *cluster.Node) error {
		return errors.Join(n.SetDaemonCrashing(t.Context(), "kube-flannel", false), n.FreeStuckPods(t.Context()))
	})
	for path, w := range map[string]*watcher{"/alone": alone, "/scraped": scraped} {
		await(t, "the end at "+path, func() bool {
			return slices.ContainsFunc(w.got(path), func(c call) bool { return c.Status == "resolved" })
		})
		if got := w.got(path); len(got) != 2 || got[1].at.Before(fixed) {
			t.Errorf("%s got %v, want a start and, after the fix, an end", path, got)
		}
	}
	t.Logf("After the fix: resolved %s", alone.got("/alone")[1].at.Sub(fixed).Round(time.Second))
	await(t, "the heartbeat to return", func() bool { beats := alone.got("/ok"); return beats[len(beats)-1].at.After(fixed) })
	await(t, "Alertmanager to resolve it", func() bool { return slices.ContainsFunc(stack.Notifications(), alerting.Notification.Resolved) })
	if got := stack.Notifications(); len(got) != 2 {
		t.Errorf("Alertmanager sent %v, want one start and one end", got)
	}
}

func onAllNodes(t *testing.T, c *cluster.Cluster, act func(*cluster.Node) error) {
	var group errgroup.Group
	for _, n := range c.Nodes() {
		group.Go(func() error { return act(n) })
	}
	must(t, group.Wait())
}

type heldAlert struct {
	Fingerprint string
	Annotations map[string]string
}

func heldAlerts(t *testing.T, stack *alerting.Stack) (held []heldAlert) {
	response, err := http.Get(stack.AlertmanagerURL + "/api/v2/alerts")
	must(t, err)
	defer response.Body.Close()
	must(t, json.NewDecoder(response.Body).Decode(&held))
	return held
}

// sentByExporter goes by an annotation that the rules lack.
func sentByExporter(t *testing.T, stack *alerting.Stack) bool {
	return slices.ContainsFunc(heldAlerts(t, stack), func(a heldAlert) bool { return a.Annotations["fix"] != "" })
}

// w3 loses its power as w1 is rebooted, and shows that w1 was away for long enough.
func TestAPlannedRebootSendsNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	w := watch(t, c, `{when: always, receivers: [{type: webhook, url: "SERVER/hook"}], heartbeat: {url: "SERVER/ok", fail_url: "SERVER/fail"}}`)
	w.awaitFirstBeat(t)
	planned, lost := c.Node("w1"), c.Node("w3")
	must(t, planned.Cordon(t.Context(), true))
	planned.Talos.SetStage(runtime.MachineStageRebooting)
	must(t, planned.PowerOff(t.Context()))
	must(t, lost.PowerOff(t.Context()))
	await(t, "word of the node that lost its power", func() bool { return len(w.got("/hook")) > 0 })
	must(t, planned.PowerOn(t.Context()))
	planned.Talos.SetStage(runtime.MachineStageRunning)
	must(t, planned.Cordon(t.Context(), false))
	time.Sleep(speed().Of(150 * time.Second))

	for _, message := range w.got("/hook") {
		for _, alert := range message.Alerts {
			if alert.Labels["node"] != lost.Name {
				t.Errorf("the reboot sent %v", alert)
			}
		}
	}
	if len(w.got("/fail")) > 0 {
		t.Error("the reboot failed the heartbeat")
	}
}
