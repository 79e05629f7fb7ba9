package explain

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Real output is read too, where it is kept beside the repository.
const (
	ownReports  = "testdata/reports/"
	realReports = "../../../shared/"
)

// report returns a file's text, or false for real output that is not there.
func report(t *testing.T, file string) (string, bool) {
	t.Helper()
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(file, realReports) {
		return "", false
	} else if err != nil {
		t.Fatal(err)
	}
	return string(data), true
}

func TestReportedMessages(t *testing.T) {
	problems := map[string]finding.Problem{
		"sandbox": "sandbox_failing", "mirror": "mirror_pod_missing",
		"controller": "controller_failing", "webhook": "webhook_failing",
	}
	own, _ := report(t, ownReports+"messages.jsonl")
	reported, _ := report(t, realReports+"messages/messages.jsonl")
	for line := range strings.Lines(own + reported) {
		var row struct{ Kind, Cause, Plugin, Subject, Text string }
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		if row.Cause == "other" && strings.Contains(row.Text, "key was rejected by service") {
			row.Cause = string(cause.ModuleRejected) // its label is older than this cause
		}
		if row.Kind == "controller" && row.Cause == "other" && strings.Contains(row.Text, "signed by unknown authority") {
			row.Cause = string(cause.CAMismatch) // likewise
		}
		findings := explain(t, row.Text)
		var want []finding.Finding
		if row.Kind != "benign" {
			want = []finding.Finding{{Labels: finding.Labels{Problem: problems[row.Kind], Cause: finding.Cause(row.Cause), Subject: row.Subject, Plugin: row.Plugin}}}
		}
		switch row.Kind {
		case "sandbox":
			want[0].Subject = ""
		case "mirror":
			// The label is the mirror pod, and check gives the static pod.
			if len(findings) == 1 && strings.HasPrefix(row.Subject, findings[0].Subject+"-") {
				want[0].Subject = findings[0].Subject
			}
		}
		if diff := cmp.Diff(diagnoses(want), diagnoses(findings)); diff != "" {
			t.Errorf("%s\n(-want +got):\n%s", row.Text, diff)
		}
	}
}

func TestIncidents(t *testing.T) {
	const webhook = " x1 subject=topology.webhook.gateway.envoyproxy.io"
	for name, want := range map[string][]string{
		ownReports + "after-a-power-cut.txt": {
			"warning mirror_pod_missing limit_range x1 subject=kube-scheduler node=rack2-a",
			"warning sandbox_failing flannel_subnet_env_missing x2 plugin=flannel",
			"warning webhook_failing service_not_found x1 subject=labels.example.test",
		},
		realReports + "incidents/flannel-and-missing-rbac.txt": {
			"info controller_failing apiserver_unreachable x1 subject=k8s.ManifestApplyController since=2025-09-22T13:20:05",
			"warning rbac_object_missing not_found x1 subject=ClusterRole/system:talos-nodes",
			"warning rbac_object_missing not_found x1 subject=ClusterRoleBinding/system:talos-nodes",
			"warning sandbox_failing flannel_subnet_env_missing x6 plugin=flannel",
		},
		realReports + "incidents/apiserver-webhook-and-slow-etcd.txt": {
			"warning etcd_slow unknown x1 since=2026-04-08T06:14:46",
			"warning webhook_failing backend_down" + webhook,
			"warning webhook_failing service_not_found" + webhook,
		},
		realReports + "incidents/mirror-pod-limitrange.txt": {
			"warning cni_agent_down crash_loop x1 subject=flannel",
			"warning mirror_pod_missing limit_range x2 subject=kube-apiserver node=master1 since=2024-03-23T10:11:16",
			"warning sandbox_failing flannel_subnet_env_missing x3 plugin=flannel",
		},
	} {
		text, found := report(t, name)
		if !found {
			continue
		}
		if diff := cmp.Diff(want, summary(explain(t, text))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestHealthyRecordingsGiveOnlyInfo(t *testing.T) {
	paths := []string{ownReports + "healthy-boot.txt"}
	for _, name := range []string{"logs-controlplane", "logs-worker", "healthy-cluster", "healthy-controlplane", "healthy-worker"} {
		paths = append(paths, realReports+"talos-recordings/"+name+".txt")
	}
	for _, name := range paths {
		text, _ := report(t, name)
		findings := explain(t, text)
		if slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Severity != finding.Info }) {
			t.Errorf("%s: %q", name, summary(findings))
		}
	}
}

func TestAThreadGivesTheLimitRangeAndTheHealthCheck(t *testing.T) {
	const own = `discovered nodes: ["192.0.2.4"]
waiting for all control plane components to be ready: expected number of pods for kube-apiserver to be 1, got 0
"Failed creating a mirror pod" err="Pod \"kube-apiserver-n1\" is invalid: spec.containers[0].resources.requests: Invalid value: \"512Mi\": must be less than or equal to memory limit of 64Mi" pod="kube-system/kube-apiserver-n1"
kind: LimitRange
metadata:
  name: small
  namespace: kube-system

discovered nodes: ["192.0.2.4"]
waiting for all control plane components to be ready: OK
`
	texts := map[string]string{"small": own}
	if text, found := report(t, realReports+"incidents/mirror-pod-limitrange.txt"); found {
		texts["mem-limit-range"] = text
	}
	for name, text := range texts {
		if f := explain(t, text)[0]; f.Culprit != "LimitRange/kube-system/"+name || !f.Says("expected number of pods") {
			t.Errorf("got %+v", f)
		}
	}
}

func first(findings []finding.Finding) string {
	if len(findings) == 0 {
		return "nothing"
	}
	f := findings[0]
	return strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Problem, " ", f.Cause, " ", f.Subject))
}

func TestTheRootCauseComesFirst(t *testing.T) {
	all, _ := report(t, ownReports+"roots.txt")
	for _, paste := range strings.Split("\n"+all, "\n=== ")[1:] {
		want, text, _ := strings.Cut(paste, "\n")
		if got := first(explain(t, text)); got != want {
			t.Errorf("got %q, want %q:\n%s", got, want, text)
		}
	}
}

func TestReportedPastes(t *testing.T) {
	// Each is known by the end of its address.
	causes := map[string]finding.Cause{
		"11052": cause.ImageNotFound, "13835": cause.ImageNotFound, "5794": cause.EtcdStillLearner, "6110": cause.EtcdPeerTLS,
		"9153": cause.EtcdMemberRemoved, "10104": cause.DiscoveryIncomplete, "8302": cause.NoNodeIP, "8292": cause.FilesystemCorrupt,
		"7472": cause.NVMeControllerDown, "7786": cause.DiskIOError, "11339": cause.DiskTooSmall, "10653": cause.VolumeNotReady,
		"12791": cause.CephUnreachable, "3124": cause.DrainBlocked, "9991": finding.Unknown, "13910": cause.ReadOnlyPath,
		"11554": cause.ExecFormatError, "6819": cause.ServiceNotRunning, "7216": cause.APIServerUnreachable, "10184": cause.RuntimeDown,
		"13885": cause.EncryptionKeyMissing, "14397": cause.AdmissionConfigInvalid, "3033": cause.ClientCertificateExpired,
		"11352": cause.CapabilitiesDenied, "7755": cause.IptablesUnavailable, "8856": cause.DNSUpstreamUnreachable,
		"10222": cause.DiscoveryUnreachable, "8558": cause.RouteConflict, "8803": cause.DHCPNoOffer, "1220": cause.PodAddressDialled,
		"6818": cause.ClientCertificateRefused, "12526": cause.TalosOOMKill, "10122": cause.Forbidden, "9563": cause.NodeNotRegistered,
	}
	rows, _ := report(t, realReports+"messages/pastes.jsonl")
	for line := range strings.Lines(rows) {
		var row struct {
			Source, Text string
			Harmless     bool
		}
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		findings := explain(t, row.Text)
		want, isLabelled := causes[path.Base(row.Source)]
		if row.Harmless && len(findings) > 0 && findings[0].Severity != finding.Info || !row.Harmless && isLabelled && (len(findings) == 0 || findings[0].Cause != want) {
			t.Errorf("%s: got %s, want %q", row.Source, first(findings), want)
		}
	}
}
