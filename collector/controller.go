package collector

import (
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var controllerCollector = Collector{
	Name:    "controller",
	Summary: "Talos controllers that keep failing, and manifests that were never applied",
	Kube:    []state.Input{state.Nodes},
	Talos:   []state.Input{state.ControllerLogs, state.Manifests, state.Machines, state.Services},
	Metrics: []*metric.Desc{controllerFailing, manifestNotApplied},
	collect: collectControllers,
}

const (
	// bootNoise is how long after boot controllers fail as a matter of course,
	// waiting for etcd, the API server and the kubelet in turn.
	bootNoise = 5 * time.Minute
	// minControllerErrors tells a loop from a retry that went through.
	minControllerErrors = 3
)

// harmlessControllers fail for ever on nodes that are containers.
var harmlessControllers = config.Patterns{"runtime.KernelParamSpecController", "runtime.KmsgLogDeliveryController"}

// IgnoredControllers returns the patterns of controllers whose failures raise
// no finding.
func IgnoredControllers(cfg *config.Config) []string {
	return slices.Concat(harmlessControllers, cfg.Ignore.Controllers)
}

func collectControllers(c *Cluster, r *Result) {
	if !r.needTalos(c) {
		return
	}
	ignored := config.Patterns(IgnoredControllers(c.Config))
	for _, n := range r.reachable(c.nodes) {
		if c.settling(n) {
			r.uncheck(n.name, "the machine is "+n.talos.Machine.Data.Stage)
			continue
		}
		if r.readable(n, "controller log", n.talos.Controllers.Err()) {
			for _, failure := range n.talos.Controllers.Data {
				if c.keepsFailing(n, failure) && !ignored.Match(failure.Controller) && !c.shownByState(n, failure) {
					r.set(controllerFailing, 1, n.name, failure.Controller)
					r.report(labels{Problem: finding.ControllerFailing, Cause: failure.Cause, Node: n.name, Subject: failure.Controller},
						n.targetObject("", failure.Controller), failure.First, failure.Message).Count = failure.Count
				}
			}
		}
		// Talos applies nothing while etcd is down, which has its own finding.
		if n.controlPlane() && r.readable(n, "manifests", n.talos.Bootstrap.Err()) && n.bootstrap() != nil && n.etcdHealthy() {
			judgeManifests(c, r, n)
		}
	}
}

func (c *Cluster) keepsFailing(n *node, failure state.ControllerFailure) bool {
	if failure.Count < minControllerErrors || failure.Last.Sub(failure.First) < c.Config.Thresholds.ControllerFailing {
		return false
	}
	switch failure.Cause {
	case finding.Forbidden, finding.ManifestInvalid, finding.ManifestDownloadFailed, finding.EtcdNoSpace:
		return true
	default:
		return failure.Last.Sub(n.talos.Machine.Data.Booted) >= bootNoise
	}
}

// shownByState reports a failure whose root cause has a finding of its own, or
// has been mended since the controller last tried.
func (c *Cluster) shownByState(n *node, failure state.ControllerFailure) bool {
	switch {
	case failure.Controller == finding.ManifestApplyController:
		return n.bootstrap() != nil && n.etcdHealthy() && len(c.pendingManifests(n)) > 0
	case failure.Cause == finding.KubeletServingCert:
		return n.hasDiagnostic(state.KubeletCSRDiagnostic)
	case failure.Cause == finding.Forbidden && failure.Controller == "k8s.EndpointController" && c.Kube != nil:
		return slices.ContainsFunc(talosNodesRBAC, func(expected *state.RBACObject) bool {
			// That an object was made after the last error stays true while Kubernetes is away.
			if live := c.Kube.RBAC.Data[expected.RBACKey]; live != nil {
				return !live.Created.Before(failure.Last.Truncate(time.Second))
			}
			return c.kubeFresh(state.RBAC)
		})
	}
	return false
}

// bootstrap returns what a control plane applies to Kubernetes, if it is known now.
func (n *node) bootstrap() *state.Bootstrap {
	if !n.apidUp || n.talos.Bootstrap.Err() != nil {
		return nil
	}
	return n.talos.Bootstrap.Data
}

func (c *Cluster) pendingManifests(n *node) []state.Manifest {
	return slices.DeleteFunc(slices.Clone(n.bootstrap().Manifests), func(manifest state.Manifest) bool {
		return manifest.Applied || c.Config.Ignore.Manifests.Match(manifest.ID)
	})
}

func judgeManifests(c *Cluster, r *Result, n *node) {
	manifests, pending := n.bootstrap().Manifests, c.pendingManifests(n)
	if len(pending) == 0 {
		return
	}
	cause, evidence := finding.Unknown, []string{"Talos has rendered it, and does not list it as applied"}
	// Talos records only a whole pass, so before the first it cannot say which
	// manifest is at fault.
	if !slices.ContainsFunc(manifests, func(manifest state.Manifest) bool { return manifest.Applied }) {
		evidence[0] = fmt.Sprintf("Talos has not finished one pass over its %d manifests since it booted", len(manifests))
		pending = []state.Manifest{{ID: "all", Created: pending[0].Created}}
	}
	if n.talos.Controllers.Err() == nil {
		for _, failure := range n.talos.Controllers.Data {
			if failure.Controller == finding.ManifestApplyController {
				cause, evidence = failure.Cause, append(evidence, failure.Message)
			}
		}
	}
	for _, manifest := range pending {
		r.set(manifestNotApplied, 1, n.name, manifest.ID)
		r.report(labels{Problem: finding.ManifestNotApplied, Cause: cause, Node: n.name, Subject: manifest.ID},
			n.targetObject("", finding.ManifestApplyController), manifest.Created, evidence...)
	}
}
