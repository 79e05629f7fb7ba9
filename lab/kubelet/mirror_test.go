package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

// limitRange's default limit is below kube-apiserver's request, and not below the others'.
const limitRange = `
apiVersion: v1
kind: LimitRange
metadata: {namespace: kube-system, name: memory-defaults}
spec:
  limits: [{type: Container, default: {memory: 256Mi}}]
`

func limitRangeFault(problem finding.Problem, gauge string) exporter.Want {
	return exporter.Want{
		Findings: []finding.Labels{{Problem: problem, Cause: cause.LimitRange, Node: nodeName, Culprit: "LimitRange/kube-system/memory-defaults"}},
		Gauges: []exporter.Gauge{
			{Name: gauge, Labels: exporter.Labels{"node": nodeName, "static_pod": "kube-apiserver"}, Sum: 1},
			{Name: gauge, Sum: 1},
		},
	}
}

var mirrorRefused = limitRangeFault("mirror_pod_missing", "mirror_pod_mismatch")

func (n *node) reportsRefusedMirror(t *testing.T) {
	n.apply(t, limitRange)
	eventually(t, "the refusal is predicted", reports(sandboxesFail.And(limitRangeFault("mirror_pod_at_risk", "mirror_pod_at_risk"))))

	kubectl(t, "-n", "kube-system", "delete", "pods", "--wait=false", "kube-apiserver-cp1", "kube-controller-manager-cp1", "kube-scheduler-cp1")
	eventually(t, "the kubelet is refused", func(context.Context) error {
		if !strings.Contains(n.kubelet.Log(), "must be less than or equal to memory limit") {
			return errors.New("its log shows no refusal")
		}
		return nil
	})
	eventually(t, "only kube-apiserver's mirror is reported missing", reports(sandboxesFail.And(mirrorRefused)))
}

func (n *node) explainsLog(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), n.binary, "explain", "--output=json", n.Group.Path("kubelet.log"))
	out, err := output(cmd)
	if cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("want exit code 1, got: %v", err)
	}
	var report exporter.Report
	check(t, json.Unmarshal([]byte(out), &report))
	check(t, exporter.Want{
		Findings: []finding.Labels{
			{Problem: "sandbox_failing", Cause: cause.FlannelSubnetEnvMissing, Plugin: "flannel"},
			{Problem: "mirror_pod_missing", Cause: cause.LimitRange},
		},
		// A starting kubelet races with itself to create each mirror.
		Allowed: []finding.Labels{{Problem: "mirror_pod_missing", Cause: cause.AlreadyExists, Severity: finding.Info}},
	}.Verify(report))
	if strings.Contains(out, "needs-volume") {
		t.Errorf("the pod that waits for a volume is blamed:\n%s", out)
	}
}
