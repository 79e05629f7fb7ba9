package scenario

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// APIDDown leaves the rest of the node working.
var APIDDown = Scenario{
	Name:   "apid-down",
	Story:  "apid stops on w2, while Kubernetes still has the node as Ready.",
	Inject: onNode("w2", func(_ context.Context, n *cluster.Node) error { return n.Talos.SetAPID(standin.APIDDown) }),
	Fix:    onNode("w2", func(_ context.Context, n *cluster.Node) error { return n.Talos.SetAPID(standin.APIDUp) }),
	Want: exporter.Want{
		Findings: findings{{Problem: "apid_down", Cause: "apid_unreachable", Node: "w2"}},
		Gauges: gauges{
			{Name: "apid_up", Labels: labels{"node": "w2"}, Sum: 0},
			{Name: "collector_success", Labels: labels{"collector": "apid"}, Sum: 1},
			{Name: "node_check_failing", Labels: labels{"check": "apid_ready", "node": "w2"}, Sum: 1},
			failing("apid_ready"),
		},
		Unseen: []string{"w2"},
	},
	WithoutTalos: &exporter.Want{},
	Touches:      []string{"w2"},
}

// NodeDown makes calls to the node hang at first, as those to a dead machine do.
var NodeDown = Scenario{
	Name:   "node-down",
	Story:  "w2 loses power.",
	Inject: onNode("w2", func(ctx context.Context, n *cluster.Node) error { return n.PowerOff(ctx) }),
	Fix:    onNode("w2", func(ctx context.Context, n *cluster.Node) error { return n.PowerOn(ctx) }),
	Want: exporter.Want{
		Findings: findings{{Problem: "apid_down", Cause: cause.NodeDown, Node: "w2"}},
		Gauges:   gauges{{Name: "apid_up", Labels: labels{"node": "w2"}, Sum: 0}, {Name: "node_ready", Labels: labels{"node": "w2"}, Sum: 0}},
		Unseen:   []string{"w2"},
	},
	WithoutTalos: &exporter.Want{Findings: findings{{Problem: "node_not_ready", Cause: "kubelet_silent", Node: "w2"}}, Unseen: []string{"w2"}},
	Touches:      []string{"w2"},
}

// TimeNotSynced leaves the clock itself right.
var TimeNotSynced = Scenario{
	Name:    "time-not-synced",
	Story:   "w2 cannot reach its time server.",
	Inject:  onTalos("w2", func(n *standin.Node) { n.SetTimeSynced(false) }),
	Fix:     onTalos("w2", func(n *standin.Node) { n.SetTimeSynced(true) }),
	Want:    exporter.Want{Findings: findings{{Problem: "time_not_synced", Node: "w2"}}},
	Touches: []string{"w2"},
}

// KubeletCrashLoop shows in ServiceList only: the Service resource is absent.
var KubeletCrashLoop = Scenario{
	Name:  "kubelet-crash-loop",
	Story: "A bad setting makes w1's kubelet exit each time it starts.",
	Inject: onNode("w1", func(ctx context.Context, n *cluster.Node) error {
		n.Talos.SetService("kubelet", standin.Service{
			State: standin.StateWaiting, Health: standin.Unhealthy,
			Message: `Error running Containerd(kubelet), going to restart forever: task "kubelet" failed: exit code 1`,
		})
		return n.SetKubeletReporting(ctx, false)
	}),
	Fix: onNode("w1", func(ctx context.Context, n *cluster.Node) error {
		n.Talos.SetService("kubelet", standin.Service{State: standin.StateRunning, Health: standin.Healthy})
		return n.SetKubeletReporting(ctx, true)
	}),
	Want: exporter.Want{
		Findings: findings{{Problem: "service_unhealthy", Cause: cause.ServiceNotRunning, Node: "w1"}},
		Unseen:   []string{"w1"},
		Gauges:   gauges{{Name: "service_healthy", Labels: labels{"node": "w1", "talos_service": "kubelet"}, Sum: 0}, failing("kubelet_healthy")},
	},
	WithoutTalos: &exporter.Want{Findings: findings{{Problem: "node_not_ready", Cause: "kubelet_silent", Node: "w1"}}, Unseen: []string{"w1"}},
	Touches:      []string{"w1"},
}

// KubeletImage shows only in machined's log, once, until Talos gives up the pull.
var KubeletImage = Scenario{
	Name:  "kubelet-image",
	Story: "w2's kubelet is given an image tag that does not exist.",
	Inject: onNode("w2", func(ctx context.Context, n *cluster.Node) error {
		n.Talos.FailPull("kubelet", "registry.example.test/kubelet:v1.99.0")
		return n.SetKubeletReporting(ctx, false)
	}),
	Fix: onNode("w2", func(ctx context.Context, n *cluster.Node) error {
		n.Talos.SetService("kubelet", standin.Service{State: standin.StateRunning, Health: standin.Healthy})
		return n.SetKubeletReporting(ctx, true)
	}),
	Want: exporter.Want{
		Findings: findings{{Problem: "service_unhealthy", Cause: cause.ImageNotFound, Node: "w2", Subject: "kubelet"}},
		Unseen:   []string{"w2"},
	},
	WithoutTalos: &exporter.Want{Findings: findings{{Problem: "node_not_ready", Cause: "kubelet_silent", Node: "w2"}}, Unseen: []string{"w2"}},
	Touches:      []string{"w2"},
}

const staticPodController = "k8s.KubeletStaticPodController"

// KubeletCSR empties StaticPodStatus although every static pod runs.
var KubeletCSR = Scenario{
	Name:  "kubelet-csr",
	Story: "cp2's kubelet asks for a serving certificate, and nothing approves it. The machine stays ready.",
	Inject: steps(onTalos("cp2", func(n *standin.Node) {
		n.HideStaticPodStatuses(true)
		n.SetDiagnostics(standin.Diagnostic{
			ID: "kubelet-csr", Message: "kubelet server certificate rotation is enabled, but CSR is not approved",
			Details: []string{"kubelet API error: remote error: tls: internal error", "pending CSRs: csr-7q2xw"},
		})
	}), failController("cp2", standin.ControllerFailure{
		Controller: staticPodController,
		Err:        `error refreshing pod status: error fetching pod status: Get "https://127.0.0.1:10250/pods/?timeout=30s": remote error: tls: internal error`,
	})),
	Fix: steps(fixController("cp2", staticPodController), onTalos("cp2", func(n *standin.Node) {
		n.HideStaticPodStatuses(false)
		n.SetDiagnostics()
	})),
	Want: exporter.Want{
		Findings: findings{{Problem: "diagnostic_raised", Cause: cause.KubeletServingCert, Node: "cp2"}},
	},
	Touches: []string{"cp2"},
}

const (
	applyController = "k8s.ManifestApplyController"
	badManifest     = "99-monitors"
)

// BadManifest is one that Talos renders and cannot apply.
var BadManifest = Scenario{
	Name:  "bad-manifest",
	Story: "An inline manifest on cp1 holds a kind that the cluster lacks, so Talos never applies it. The machine stays ready.",
	Inject: steps(onTalos("cp1", func(n *standin.Node) {
		object := &unstructured.Unstructured{}
		object.SetAPIVersion("monitoring.example.test/v1")
		object.SetKind("Monitor")
		object.SetName("etcd")
		n.SetManifest(standin.Manifest{ID: badManifest, Objects: []*unstructured.Unstructured{object}}, false)
	}), failController("cp1", standin.ControllerFailure{
		Controller: applyController,
		Err: "1 error occurred:\n\t* error creating mapping for object monitoring.example.test/v1/Monitor/etcd: " +
			`no matches for kind "Monitor" in version "monitoring.example.test/v1"` + "\n\n",
	})),
	Fix: steps(fixController("cp1", applyController), onTalos("cp1", func(n *standin.Node) { n.RemoveManifest(badManifest) })),
	Want: exporter.Want{
		Findings: findings{{Problem: "manifest_not_applied", Cause: cause.ManifestInvalid, Node: "cp1"}},
	},
	Touches: []string{"cp1"},
}

var labelsRefused = standin.ControllerFailure{
	Controller: "k8s.NodeApplyController",
	Err:        "1 error(s) occurred:\n\tnodes \"w1\" is forbidden: is not allowed to modify labels: node-role.kubernetes.io/storage",
}

// ControllerFailing shows only in a log, which is given two minutes of history.
// It is fixed by a reboot, which empties that log.
var ControllerFailing = Scenario{
	Name:  "controller-failing",
	Story: "w1's machine configuration sets a node label that a kubelet may not, and Talos goes on trying to apply it.",
	Inject: steps(onTalos("w1", func(n *standin.Node) {
		past := labelsRefused
		for age := 2 * time.Minute; age > 0; age -= 10 * time.Second {
			past.At = time.Now().Add(-age)
			n.LogControllerFailure(past)
		}
	}), failController("w1", labelsRefused)),
	Fix: steps(fixController("w1", labelsRefused.Controller), onTalos("w1", (*standin.Node).Reboot)),
	Want: exporter.Want{
		Findings: findings{{Problem: "controller_failing", Cause: cause.Forbidden, Node: "w1", Subject: labelsRefused.Controller}},
	},
	Touches: []string{"w1"}, FreshExporter: true,
}
