package controller

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var failingCheck = &check.Check{
	Collector: "controller",
	Needs:     []state.Input{state.ControllerLogs, state.Manifests, state.Services, state.Machines},
	Uses:      []state.Input{state.Nodes, state.RBAC, state.Workloads},
	Gauges:    []*metric.Desc{controllerFailing},
	Problems:  []*check.Problem{ControllerFailing},
	Judge:     judgeControllers,

	Alerts: []check.Alert{{
		Name:        "TalosControllerFailing",
		Summary:     "A Talos controller keeps failing.",
		Description: "Controller {controller} on {node} keeps failing.",
		Labels:      []check.Label{check.ByNode, check.BySubject("controller")},
		Next:        "talosctl -n {address} logs controller-runtime | grep -F -e {name} | tail",
		For:         10 * time.Minute,
		MutedBy:     check.AnyMute,
		ExplainedBy: []check.Explanation{check.ClockNotSynced, check.KubeletDown, check.EtcdMemberDown, check.EtcdNotJoined},
		Guide: check.Guide{
			Meaning: "A Talos controller has been failing and restarting for longer than a boot explains.",
			Names:   "NAME is the controller.",
			Fix:     "Fix what its error names. Talos keeps restarting it, so the node needs no reboot. List a controller whose failure does no harm under `ignore.controllers` in the configuration file.",
			Proof:   finding.Step{Say: "The last error is some minutes old.", Run: "talosctl -n {address} logs controller-runtime | grep -F {name} | tail -n 1"},
		},
	}},
}

var controllerFailing = metric.Gauge("controller_failing", "1, only while a Talos controller keeps failing.", "node", "controller")

var ControllerFailing = &check.Problem{
	ID:     "controller_failing",
	Title:  "A Talos controller keeps failing",
	Impact: "Its part of the machine's configuration is not in effect, although the machine may be ready.",
	Steps:  readFailingController,
	Family: cause.ControllerMessage,
	Explains: []check.Link{{
		Effects: []finding.Problem{"service_unhealthy", "machine_stuck"}, Causes: slices.Concat(check.Symptoms, []finding.Cause{"service_not_up"}),
		If: func(c *state.Cluster, root, effect *finding.Finding) bool {
			id := servicesByController[root.Subject]
			return id != "" && c.Node(root.Node) != nil && heldUp(c.Node(root.Node), root.Subject) == id && (effect.Subject == id || effect.Says(`"`+id+`"`))
		},
	}, {
		// No control-plane pod is rendered until its secrets and its files are.
		Effects: []finding.Problem{"static_pod_not_running"}, Causes: []finding.Cause{cause.NotRendered},
		If: func(_ *state.Cluster, root, _ *finding.Finding) bool { return podRenderers.Match(root.Subject) },
	}, {
		Effects: []finding.Problem{"service_unhealthy"}, Causes: []finding.Cause{cause.DeviceMissing}, If: awaitsModule,
	}, {
		// It gives up at the first mount that fails, and so holds up the rest.
		Effects: []finding.Problem{"service_unhealthy"}, Causes: []finding.Cause{cause.VolumePending},
		If: func(_ *state.Cluster, root, _ *finding.Finding) bool { return root.Subject == "block.MountController" },
	}, {
		Effects: []finding.Problem{"no_connectivity"}, Causes: []finding.Cause{"no_default_route"},
		If: func(_ *state.Cluster, root, _ *finding.Finding) bool {
			return root.Subject == "network.RouteSpecController" && root.Says("DstLength:0 ")
		},
	}, {
		// A link that cannot be made or bonded stays down, unlike one whose MTU is refused.
		Effects: []finding.Problem{"link_down"},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Cause == cause.LinkSettingRefused && (root.Says(`link "`+effect.Subject+`"`) || root.Says(`settings for "`+effect.Subject+`"`))
		},
	}, {
		Effects: []finding.Problem{"etcd_member_unhealthy", "etcd_node_without_member"}, Causes: append([]finding.Cause{cause.NoNodeIP}, check.Symptoms...),
		If: func(c *state.Cluster, root, _ *finding.Finding) bool { return holdsUpEtcd(c.Node(root.Node), root) },
	}, running.HoldsUpEtcd(holdsUpEtcd), withoutCNI},
}

const (
	// bootNoise is how long after boot controllers fail as a matter of course,
	// waiting for etcd, the API server and the kubelet in turn.
	bootNoise = 5 * time.Minute
	// minControllerErrors tells a loop from a retry that went through.
	minControllerErrors = 3
)

func judgeControllers(c *state.Cluster, r *check.Result) {
	for _, n := range r.Reachable(c.Nodes) {
		settled := r.Settled(c, n)
		if settled && !r.Readable(n, "controller log", n.Talos.Controllers.Err()) {
			continue
		}
		for _, failure := range n.Talos.Controllers.Current() {
			if !settled && !countsInBoot(n, failure) || !keepsFailing(c, n, failure) || c.Config.Ignore.Controllers.Match(failure.Controller) ||
				n.Talos.ForWantOfAKernel(failure) {
				continue
			}
			cover, shown := shownByState(c, n, failure)
			if !shown {
				r.Set(controllerFailing, 1, n.Name, failure.Controller)
			} else if cover == nil {
				continue
			}
			f := r.Report(ControllerFailing, finding.Labels{Cause: failure.Cause, Node: n.Name, Subject: failure.Controller},
				n.TargetObject("", failure.Controller), failure.First, failure.Message)
			f.Count, f.Cover = failure.Count, cover
		}
	}
}

var podRenderers = config.Patterns{"k8s.Render*", "k8s.ControlPlane*", "secrets.Kubernetes*", "secrets.RootKubernetesController"}

// machineControllers set up the machine itself, and wait for neither etcd nor Kubernetes.
var machineControllers = config.Patterns{"network.*", "block.*", "files.*", "cri.*", "hardware.*", "runtime.Kernel*", "runtime.Extension*"}

// countsInBoot is true of a failure that the boot does not account for, and that may be what holds it up.
func countsInBoot(n *state.Node, failure state.ControllerFailure) bool {
	return n.Talos.Machine.Data.Stage == "booting" && (machineControllers.Match(failure.Controller) || heldUp(n, failure.Controller) != "")
}

var awaitedFile = regexp.MustCompile(`file "\S*/([\w-]+)" to exist`)

// awaitsModule reports a service that waits for the device or the driver of a module that does not load.
func awaitsModule(_ *state.Cluster, root, effect *finding.Finding) bool {
	return slices.ContainsFunc(awaitedFile.FindAllStringSubmatch(strings.Join(effect.Evidence, " "), -1), func(file []string) bool {
		return root.Says(`error loading module "` + file[1] + `"`)
	})
}

// servicesByController has the controllers without which a service cannot start.
// They wait for nothing that starts later.
var servicesByController = map[string]string{
	"k8s.KubeletConfigController": state.KubeletService, "k8s.KubeletSpecController": state.KubeletService, "k8s.KubeletServiceController": state.KubeletService,
	"k8s.NodeIPConfigController": state.KubeletService, "k8s.NodeIPController": state.KubeletService, "k8s.NodenameController": state.KubeletService,
	"etcd.ConfigController": state.EtcdService, "etcd.SpecController": state.EtcdService, "etcd.PKIController": state.EtcdService,
}

// heldUp returns the service that has never started for want of this controller, if any.
func heldUp(n *state.Node, controller string) string {
	id := servicesByController[controller]
	if service, _ := n.Service(id); service.State == state.ServiceRunning || !service.Started.IsZero() {
		return ""
	}
	return id
}

func holdsUpEtcd(n *state.Node, f *finding.Finding) bool {
	return heldUp(n, f.Subject) == state.EtcdService
}

func keepsFailing(c *state.Cluster, n *state.Node, failure state.ControllerFailure) bool {
	if failure.Count < minControllerErrors || failure.Last.Sub(failure.First) < c.Config.Thresholds.ControllerFailing {
		return false
	}
	switch failure.Cause {
	case cause.Forbidden, cause.ManifestInvalid, cause.ManifestDownloadFailed, cause.EtcdNoSpace:
		return true
	default:
		return failure.Last.Sub(n.Talos.Machine.Data.Booted) >= bootNoise
	}
}

// shownByState reports a failure whose root cause is plain from state, with the
// findings that give it. With none, it has been fixed since the controller last
// tried, or is ignored.
func shownByState(c *state.Cluster, n *state.Node, failure state.ControllerFailure) (cover []finding.Labels, shown bool) {
	switch {
	case failure.Controller == cause.ManifestApplyController && n.Bootstrap() != nil:
		// A bundle has no earlier look to tell that a bad manifest was taken out.
		removed := c.Saved && failure.Cause == cause.ManifestInvalid && len(namedIn(failure.Message, n.Bootstrap().Manifests)) == 0
		return nil, removed || n.EtcdHealthy() && len(pendingManifests(c, n)) > 0
	case failure.Cause == cause.KubeletServingCert && n.HasDiagnostic(state.KubeletCSRDiagnostic):
		if !c.Config.Ignore.Diagnostics.Match(state.KubeletCSRDiagnostic) {
			cover = []finding.Labels{{Problem: "diagnostic_raised", Subject: state.KubeletCSRDiagnostic, Node: n.Name}}
		}
		return cover, true
	case failure.Cause == cause.Forbidden && failure.Controller == "k8s.EndpointController" && c.Kube != nil:
		// RBAC is read only for its own check, which then reports what is missing.
		return nil, slices.ContainsFunc(stock.TalosNodes, func(expected *state.RBACObject) bool {
			// That an object was made after the last error stays true while Kubernetes is away.
			if live := c.Kube.RBAC.Data[expected.RBACKey]; live != nil {
				return !live.Created.Before(failure.Last.Truncate(time.Second))
			}
			return c.Kube.RBAC.Fresh()
		})
	}
	return nil, false
}
