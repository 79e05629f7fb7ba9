package collector

import (
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var apidCollector = Collector{
	Name:    "apid",
	Summary: "Each node's Talos API and services",
	Kube:    []state.Input{state.Nodes},
	Talos:   []state.Input{state.Services, state.Machines},
	Metrics: []*metric.Desc{apidUp, talosEndpointUp, serviceHealthy, serviceState},
	collect: collectAPID,
}

const (
	serviceRunning = "Running"
	etcdService    = "etcd"
	kubeletService = "kubelet"
)

// essentialServices must run for as long as the machine does. Others, such as
// extensions, may do their work and finish.
var essentialServices = []string{"apid", "containerd", "cri", etcdService, kubeletService, "machined", "trustd"}

func collectAPID(c *Cluster, r *Result) {
	if c.Talos != nil {
		for _, endpoint := range c.Talos.Endpoints {
			r.setBool(talosEndpointUp, endpoint.Err == nil, endpoint.Address)
		}
	}
	if !r.needTalos(c) {
		return
	}
	for _, n := range c.nodes {
		if n.apidUp || n.apidDown {
			r.setBool(apidUp, n.apidUp, n.name)
		}
		if n.apidDown {
			reportAPIDDown(c, r, n)
		}
		if n.talos != nil && r.answers(n) && r.readable(n, "services", n.talos.Services.Err()) {
			for _, service := range n.talos.Services.Data {
				if !c.Config.Ignore.Services.Match(service.ID) {
					judgeService(r, n, service)
				}
			}
		}
	}
}

func reportAPIDDown(c *Cluster, r *Result, n *node) {
	cause := finding.Unknown
	var evidence []string
	if n.talos.Err != nil {
		evidence = append(evidence, n.talos.Err.Error())
	}
	switch {
	case n.dead():
		cause, evidence = finding.NodeDown, append(evidence, silentKubelet)
	case n.ready():
		cause = finding.APIDUnreachable
	}
	if stage := n.talos.Machine.Data.Stage; stage != "" && stage != stageRunning {
		evidence = append(evidence, "when it last answered, it was "+stage)
	}
	r.report(labels{Problem: finding.APIDDown, Cause: cause, Node: n.name, Subject: "apid"}, n.target(), c.fromLocal(n.talos.DownSince), evidence...)
}

func judgeService(r *Result, n *node, service state.Service) {
	if service.State != serviceRunning {
		r.set(serviceState, 1, n.name, service.ID, strings.ToLower(service.State))
	}
	if (service.State == "Finished" || service.State == "Skipped") && !slices.Contains(essentialServices, service.ID) {
		return
	}
	run := serviceRunState(service)
	r.setBool(serviceHealthy, run.running, n.name, service.ID)
	// The etcd collector says more about etcd.
	if !run.running && service.ID != etcdService {
		r.report(labels{Problem: finding.ServiceUnhealthy, Cause: run.cause, Node: n.name, Subject: service.ID},
			n.targetObject("", service.ID), run.since, run.evidence)
	}
}

func serviceRunState(service state.Service) runState {
	switch {
	case service.State != serviceRunning:
		return runState{cause: finding.ServiceNotRunning, evidence: service.State + ": " + service.LastEvent, since: service.Since}
	case service.Unhealthy:
		return runState{cause: finding.HealthCheckFailing, evidence: "health check: " + service.HealthMessage, since: service.Since}
	}
	return runState{running: true}
}

// serviceWorks reports that a service has passed its health check.
func (n *node) serviceWorks(id string) bool {
	service, listed := n.service(id)
	return listed && service.State == serviceRunning && service.Healthy
}

func (n *node) etcdHealthy() bool { return n.serviceWorks(etcdService) }
