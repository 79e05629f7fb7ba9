package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

const podWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
  - name: policy.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: apps, name: policy}}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
    objectSelector: {matchLabels: {k8s-app: flannel}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
`

func TestSystemPods(t *testing.T) {
	t.Parallel()
	c, err := cluster.Start(t.Context(), cluster.TalosShape)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	options := c.Exporter.WithoutCounters()
	exporters := []*exporter.Exporter{serve(t, options), serve(t, options.WithoutTalos())}

	t.Run("ready between OOM kills", func(t *testing.T) {
		pod, err := c.Node("cp2").StaticPod("kube-apiserver")
		must(t, err)
		status := pod.Status.DeepCopy()
		killed := time.Now().Add(-time.Minute)
		pod.Status.ContainerStatuses[0].RestartCount = 3
		pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			ExitCode: 137, Reason: "OOMKilled", StartedAt: metav1.NewTime(killed.Add(-12 * time.Minute)), FinishedAt: metav1.NewTime(killed),
		}
		c.Node("cp2").SetStaticPod(pod)
		for _, e := range exporters {
			await(t, e, exporter.Want{Findings: []finding.Labels{{Problem: "system_pod_oom_loop", Cause: cause.OOMKilled, Node: "cp2", Subject: "kube-apiserver"}}})
		}
		pod.Status = status
		c.Node("cp2").SetStaticPod(pod)
		for _, e := range exporters {
			await(t, e, exporter.Want{})
		}
	})

	t.Run("refused by a webhook", func(t *testing.T) {
		must(t, c.Apply(t.Context(), podWebhook))
		pods := c.Client.CoreV1().Pods(metav1.NamespaceSystem)
		agents, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "k8s-app=flannel", FieldSelector: "spec.nodeName=w1"})
		must(t, err)
		agent := agents.Items[0]
		must(t, pods.Delete(t.Context(), agent.Name, *metav1.NewDeleteOptions(0)))
		for _, e := range exporters {
			found := awaitSteady(t, e, exporter.Want{Findings: []finding.Labels{{Problem: "webhook_failing"}, {Problem: "cni_agent_down", Cause: "pod_absent", Node: "w1"}}}).Findings
			if !slices.ContainsFunc(found, func(f finding.Finding) bool { return f.Problem == "cni_agent_down" && f.CausedBy == found[0].ID }) {
				t.Errorf("the webhook is not the root: %+v", found)
			}
		}
		successor := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: agent.Name, Labels: agent.Labels}, Spec: agent.Spec}
		if _, err := pods.Create(t.Context(), successor, metav1.CreateOptions{}); err == nil || !strings.Contains(err.Error(), "policy.example.test") {
			t.Errorf("the API server should refuse the pod for that webhook, and says: %v", err)
		}
	})
}
