package node

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/running"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var serviceCheck = &check.Check{
	Collector: "apid",
	Needs:     []state.Input{state.Services},
	Uses:      []state.Input{state.Nodes},
	Gauges:    []*metric.Desc{serviceHealthy, serviceState},
	Problems:  []*check.Problem{ServiceUnhealthy},
	Judge:     judgeServices,

	Alerts: []check.Alert{{
		Name:        "TalosServiceUnhealthy",
		Summary:     "A Talos service is unhealthy.",
		Description: "Service {talos_service} on {node} is not running, or fails its health check.",
		Labels:      []check.Label{check.ByNode, check.BySubject("talos_service")},
		Next:        "talosctl -n {address} service {name}",
		For:         5 * time.Minute,
		Linger:      time.Minute,
		MutedBy:     check.NodeMutes,
		ExplainedBy: []check.Explanation{check.ClockNotSynced},
		Guide: check.Guide{
			Meaning: "A Talos service is not running or fails its health check, on a machine that has finished booting. The alert for the kubelet or the runtime stands for the node's being NotReady.",
			Names:   "NAME is the service.",
			Fix:     "Fix what its events or its log name. Talos keeps restarting a service that crashes. An extension that waits for its configuration needs an ExtensionServiceConfig, or to be removed.",
			Proof:   finding.Step{Say: "The service is Running, and its health is not Fail.", Run: "talosctl -n {address} service {name}"},
		},
	}},
}

var (
	serviceHealthy = metric.Gauge("service_healthy", "1 when the Talos service runs and is not unhealthy. Absent for an optional service that has finished or was skipped.", "node", "talos_service")
	serviceState   = metric.Gauge("service_state", "1 for the state of a Talos service, only while that is not running.", "node", "talos_service", "state")
)

const (
	restartLoop    finding.Cause = "restart_loop"
	nodeIPChanging finding.Cause = "node_ip_changing"
)

var ServiceUnhealthy = &check.Problem{
	ID:     "service_unhealthy",
	Title:  "A Talos service is unhealthy",
	Impact: "Whatever depends on the service is down on that node.",
	Steps: []finding.Step{
		{Say: "See what the service last did on {node}.", Run: "talosctl -n {address} service {name}"},
		{Say: "Read its log.", Run: "talosctl -n {address} logs {name} --tail 50"},
	},
	Causes: []finding.CauseEntry{running.ServiceNotRunning, running.HealthCheckFailing,
		{Cause: restartLoop, Meaning: "The service is started again and again. If it does not exit by itself, something keeps changing its configuration."},
		{Cause: nodeIPChanging, Meaning: "Talos restarts the kubelet whenever it picks another node IP, and the node has addresses that come and go, such as those of a load balancer.", Steps: []finding.Step{
			{Say: "See the node IP of {node}, and the addresses that it is picked from.", Run: "talosctl -n {address} get nodeips && talosctl -n {address} get nodeaddresses"},
			{Say: "Set machine.kubelet.nodeIP.validSubnets, so that only the address of the node itself fits."},
		}},
	},
	Family: cause.ServiceMessage,
	Explains: []check.Link{{
		// Talos names the services that another waits for.
		Effects: []finding.Problem{"service_unhealthy", "etcd_member_unhealthy", "etcd_node_without_member", "machine_stuck"},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return effect.Says(`service "` + root.Subject + `" to be`)
		},
	}, {
		Effects: []finding.Problem{"static_pod_not_running", "mirror_pod_missing", "mirror_pod_stale", "node_unregistered", "controller_failing", "apiserver_down"}, Causes: check.Symptoms,
		If: func(_ *state.Cluster, root, _ *finding.Finding) bool { return root.Subject == state.KubeletService },
	}, {
		Effects: []finding.Problem{"service_unhealthy", "node_not_ready", "etcd_member_unhealthy"}, Causes: []finding.Cause{cause.RuntimeDown},
		If: func(_ *state.Cluster, root, _ *finding.Finding) bool { return root.Subject == "cri" },
	}, {
		// Without Kubernetes, this is how a Node that is not Ready shows.
		Effects: []finding.Problem{"machine_not_ready"},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return root.Subject == state.KubeletService && effect.Subject == "nodeReady"
		},
	}, {
		Effects: []finding.Problem{"node_in_maintenance"}, Causes: []finding.Cause{booting},
		If: func(_ *state.Cluster, root, effect *finding.Finding) bool {
			return !slices.Contains(check.Symptoms, root.Cause) && effect.Says(root.Subject)
		},
	}, running.HoldsUpEtcd(func(_ *state.Node, root *finding.Finding) bool { return root.Subject == "cri" }), running.Outage(func(c *state.Cluster, root *finding.Finding) bool {
		// An API server outlives its kubelet, so the cluster must be seen to have none.
		return root.Subject == state.KubeletService && !c.Fresh(state.Nodes) && running.ServiceDownEverywhere(c, root.Subject) && c.Node(root.Node).ControlPlane()
	})},
}

// essentialServices must run for as long as the machine does. Others, such as
// extensions, may do their work and finish.
var essentialServices = []string{"apid", "containerd", "cri", state.EtcdService, state.KubeletService, "machined", "trustd"}

func judgeServices(c *state.Cluster, r *check.Result) {
	for _, n := range r.Reachable(c.Nodes) {
		r.Readable(n, "services", n.Talos.Services.Err())
		for _, service := range n.Talos.Services.Current() {
			if !c.Config.Ignore.Services.Match(service.ID) {
				judgeService(c, r, n, service)
			}
		}
	}
}

func judgeService(c *state.Cluster, r *check.Result, n *state.Node, service state.Service) {
	if service.State != state.ServiceRunning {
		r.Set(serviceState, 1, n.Name, service.ID, strings.ToLower(service.State))
	}
	if (service.State == "Finished" || service.State == "Skipped") && !slices.Contains(essentialServices, service.ID) {
		return
	}
	run := running.Service(service)
	r.SetBool(serviceHealthy, run.OK, n.Name, service.ID)
	if run.OK && service.Looping(c.Now) {
		run = whyLooping(r, n, service)
	}
	if run.OK {
		return
	}
	if run.Cause != nodeIPChanging {
		run = running.FollowService(c, r, n, service.ID, run)
	}
	target := n.TargetObject("", service.ID)
	target.Peer = c.WorkingControlPlane(n).Address()
	f := r.Report(ServiceUnhealthy, finding.Labels{Cause: run.Cause, Node: n.Name, Subject: service.ID}, target, run.Since, run.Evidence, run.Logged)
	if service.ID == state.EtcdService {
		f.CoveredBy(finding.Labels{Problem: "etcd_quorum_lost"}, finding.Labels{Problem: "etcd_member_unhealthy", Node: n.Name},
			finding.Labels{Problem: "etcd_node_without_member", Node: n.Name}, finding.Labels{Problem: "etcd_learner", Node: n.Name})
	}
}

var skippedNodeIPs = &state.LogQuery{Match: cause.SkippedNodeIP, Keep: state.KeepLatest(1), Window: 10 * time.Minute}

func whyLooping(r *check.Result, n *state.Node, service state.Service) running.State {
	run := running.State{Cause: restartLoop, Evidence: fmt.Sprintf("it has been started about every %s", service.Cycle.Round(time.Second))}
	if service.ID == state.KubeletService && service.LastExit == "" {
		if skipped := state.Latest(r.Log(n, state.ServiceLog("controller-runtime"), skippedNodeIPs).Current(), ""); skipped != nil {
			run.Cause, run.Logged = nodeIPChanging, "Talos: "+skipped.Message
		}
	}
	return run
}
