package scenario

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

// kubernetesOnly completes a scenario that looks the same with or without Talos.
func kubernetesOnly(s Scenario) Scenario {
	s.WithoutTalos = new(s.Want)
	return s
}

// webhook checks new PodTemplates, which nothing else in the lab creates.
func webhook(name, failurePolicy, clientConfig string) string {
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: %s
    clientConfig: %s
    objectSelector: {matchLabels: {checked-by: %[1]s}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [podtemplates]}]
`, name, failurePolicy, clientConfig)
}

func service(name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: apps, name: %s}, spec: {ports: [{name: https, port: 443}]}}", name)
}

// refusingHost is an address of the lab's network where nothing listens.
const refusingHost = 251

func setBackend(name string, ready bool) Action {
	return func(ctx context.Context, c *cluster.Cluster) error {
		return c.SetEndpoints(ctx, cluster.ApplicationNamespace, name, 8443, ready, c.Network.Addr(refusingHost).String())
	}
}

var leftBehind = webhook("policy", "Fail", "{service: {namespace: apps, name: policy}}")

// WebhookWithoutService fails closed.
var WebhookWithoutService = kubernetesOnly(Scenario{
	Name:   "webhook-without-service",
	Story:  "A policy engine is uninstalled, and its webhook is left behind.",
	Inject: apply(leftBehind), Fix: remove(leftBehind),
	Want: exporter.Want{
		Findings: findings{{Problem: "webhook_failing", Severity: finding.Critical, Cause: cause.ServiceNotFound, Subject: "policy.example.test"}},
		Gauges:   gauges{{Name: "webhook_failing", Labels: labels{"webhook": "policy.example.test", "failure_policy": "Fail"}, Sum: 1}},
	},
	Touches: []string{"policy webhook"},
})

// WebhookWithoutEndpoint fails open, and is fixed by its backend becoming ready.
var WebhookWithoutEndpoint = kubernetesOnly(Scenario{
	Name:  "webhook-without-endpoint",
	Story: "The only pod behind a webhook is not ready.",
	Inject: steps(apply(service("rules")), setBackend("rules", false),
		apply(webhook("rules", "Ignore", "{service: {namespace: apps, name: rules}}"))),
	Fix: setBackend("rules", true),
	Want: exporter.Want{
		Findings: findings{{Problem: "webhook_failing", Severity: finding.Warning, Cause: cause.BackendDown, Subject: "rules.example.test"}},
		Gauges:   gauges{{Name: "webhook_backend_ready", Labels: labels{"webhook": "rules.example.test"}, Sum: 0}},
	},
	Touches: []string{"rules webhook"},
})

func auditWebhook(c *cluster.Cluster) string {
	return webhook("audit", "Ignore", fmt.Sprintf(`{url: "https://%s/validate"}`, c.Network.AddrPort(refusingHost, 8443)))
}

// WebhookFailingOpen shows only in the real API server's own metrics.
var WebhookFailingOpen = kubernetesOnly(Scenario{
	Name:  "webhook-failing-open",
	Story: "A webhook's URL refuses connections, and the API server lets every request through unchecked.",
	Inject: func(ctx context.Context, c *cluster.Cluster) error {
		c.Repeat("audited requests", 500*time.Millisecond, func(ctx context.Context) error {
			_, err := c.Client.CoreV1().PodTemplates(cluster.ApplicationNamespace).Create(ctx, &corev1.PodTemplate{
				ObjectMeta: metav1.ObjectMeta{Name: "audited", Labels: map[string]string{"checked-by": "audit"}},
				Template:   corev1.PodTemplateSpec{Spec: machinePod("audited", "app").Spec},
			}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		})
		return c.Apply(ctx, auditWebhook(c))
	},
	Fix: func(ctx context.Context, c *cluster.Cluster) error {
		c.StopRepeating("audited requests")
		return c.Delete(ctx, auditWebhook(c))
	},
	Want: exporter.Want{
		Findings: findings{{Problem: "webhook_failing", Severity: finding.Warning, Cause: finding.Unknown, Subject: "audit.example.test"}},
		Allowed:  findings{{Problem: "etcd_slow"}},
		Gauges:   gauges{{Name: "webhook_failing", Labels: labels{"webhook": "audit.example.test", "failure_policy": "Ignore"}, Sum: 1}},
	},
	Touches: []string{"audit webhook"}, Counted: true,
})

const metricsAPI = `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: kube-system, name: metrics-server}
`

// APIServiceUnavailable gets its condition from the real API server.
var APIServiceUnavailable = kubernetesOnly(Scenario{
	Name:   "apiservice-unavailable",
	Story:  "metrics-server's Service is gone, and metrics.k8s.io is still registered.",
	Inject: apply(metricsAPI), Fix: remove(metricsAPI),
	Want: exporter.Want{
		Findings: findings{{Problem: "apiservice_unavailable", Cause: cause.ServiceNotFound}},
		Gauges:   gauges{{Name: "apiservice_available", Labels: labels{"apiservice": "v1beta1.metrics.k8s.io"}, Sum: 0}},
	},
	Touches: []string{"metrics API"},
})

func stallLease(stalled bool) Action {
	return func(_ context.Context, c *cluster.Cluster) error {
		c.StallLease(cluster.SchedulerLease, stalled)
		return nil
	}
}

// LeaseNotRenewed shows once the lease's 15 seconds have run out.
var LeaseNotRenewed = kubernetesOnly(Scenario{
	Name:   "lease-not-renewed",
	Story:  "The leading scheduler stops renewing its lease, and no other takes over.",
	Inject: stallLease(true), Fix: stallLease(false),
	Want: exporter.Want{
		Findings: findings{{Problem: "lease_not_renewed", Cause: "holder_silent", Subject: "kube-system/kube-scheduler"}},
		Gauges:   gauges{{Name: "lease_renewed", Labels: labels{"lease": cluster.SchedulerLease}, Sum: 0}},
	},
	Touches: []string{"scheduler lease"},
})

// InstanceDown also takes the instance out of the EndpointSlice.
var InstanceDown = kubernetesOnly(Scenario{
	Name:   "apiserver-down",
	Story:  "kube-apiserver on cp2 refuses connections, and the other two carry the cluster.",
	Inject: onNode("cp2", func(ctx context.Context, n *cluster.Node) error { return n.SetInstanceRunning(ctx, false) }),
	Fix:    onNode("cp2", func(ctx context.Context, n *cluster.Node) error { return n.SetInstanceRunning(ctx, true) }),
	Want: exporter.Want{
		Findings: findings{{Problem: "apiserver_down", Node: "cp2"}},
		Gauges:   gauges{{Name: "apiserver_up", Labels: labels{"node": "cp2"}, Sum: 0}, {Name: "apiserver_up", Sum: 2}},
	},
	Touches: []string{"cp2", "instances"},
})

// EndpointDown kills the address in the exporter's own kubeconfig, so it must
// fail over to the instances that it has learned.
var EndpointDown = Scenario{
	Name:  "cluster-endpoint-down",
	Story: "Nothing answers on the cluster's VIP, although every API server is ready.",
	Inject: func(_ context.Context, c *cluster.Cluster) error {
		c.Endpoint.Stop()
		return nil
	},
	Fix: func(_ context.Context, c *cluster.Cluster) error { return c.Endpoint.Start() },
	Want: exporter.Want{
		Findings: findings{{Problem: "cluster_endpoint_down", Severity: finding.Critical}},
		Gauges:   gauges{{Name: "cluster_endpoint_up", Sum: 0}, {Name: "apiserver_ready", Sum: 3}},
	},
	Touches: []string{"instances"},
}
