package report

import (
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

func deadControlPlane() []finding.Finding {
	root := bare("apid_down", finding.Warning, "cp3", "apid")
	root.Cause = cause.NodeDown
	member, endpoint := bare("etcd_member_unhealthy", finding.Warning, "cp3", "0000000000000003"), bare("cluster_endpoint_down", finding.Critical, "", "192.0.2.3:6443")
	member.Root, endpoint.Root = &root, &root
	return []finding.Finding{member, endpoint, root}
}

func TestConsequencesFoldUnderTheirRoot(t *testing.T) {
	got := text(t, resultOf(append(deadControlPlane(), missingMirror("cp1"))...), TextOptions{})
	for _, want := range []string{
		"CRITICAL  cp3 is down (apid_down)\n",
		"  Led to    " + collector.Catalogue.Find("cluster_endpoint_down").Title + " (cluster_endpoint_down): 192.0.2.3:6443\n",
		"(etcd_member_unhealthy): cp3 (0000000000000003)\n",
		"2 findings: 1 critical, 1 warning.",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
	if headings := strings.Count(got, "CRITICAL ") + strings.Count(got, "WARNING "); headings != 2 {
		t.Errorf("%d entries in:\n%s", headings, got)
	}
}

func TestSilencedIsListedAndFailsNothing(t *testing.T) {
	down := bare("apid_down", finding.Warning, "w2", "apid")
	down.Silenced = &finding.Silence{Reason: "out for repair", Until: now}
	r := resultOf(down)
	r.Unchecked = []finding.Unchecked{{Collector: "machine", Node: "w2", Reason: "apid is down"}}
	got := text(t, r, TextOptions{})
	if r.Fails(finding.Info) || r.Incomplete() || !strings.Contains(got, "apid on w2: out for repair (until 2030-03-04 10:30:00 UTC)") || !strings.Contains(got, "No findings. 1 silenced.") {
		t.Error(got)
	}
	r.Unchecked[0].Node = "w1"
	if !r.Incomplete() {
		t.Error("the silence of one node excused another")
	}
}

func TestAConsequenceThatSaysMoreThanItsRootIsQuoted(t *testing.T) {
	for why, want := range map[finding.Cause]bool{cause.CrashLoop: true, cause.APIServerUnreachable: true, cause.ImagePull: false} {
		agent, sandbox := bare("cni_agent_down", finding.Warning, "w1", "flannel"), bare("sandbox_failing", finding.Warning, "w1", "")
		agent.Cause, sandbox.Cause, sandbox.Evidence, sandbox.Root = why, cause.FlannelSubnetEnvMissing, []string{"no subnet.env"}, &agent
		if got := text(t, resultOf(agent, sandbox), TextOptions{}); strings.Contains(got, "no subnet.env") != want {
			t.Errorf("%s:\n%s", why, got)
		}
	}
}
