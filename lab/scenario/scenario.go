// Package scenario holds the faults that the lab can play, each with what the
// exporter should say about it. They are written for cluster.TalosShape.
package scenario

import (
	"context"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// Action does something to a cluster.
type Action func(context.Context, *cluster.Cluster) error

// Scenario is one fault. It keeps no state, so it can be played again and on
// several clusters at once.
type Scenario struct {
	Name string
	// Story says in a sentence what goes wrong.
	Story string
	// Inject breaks a healthy cluster, and Fix makes it healthy again.
	Inject, Fix Action
	// Want is what an exporter with both APIs reports meanwhile.
	Want exporter.Want
	// WithoutTalos is what one with no talosconfig reports, or nil if that is not stated.
	WithoutTalos *exporter.Want
	// Touches names the nodes and objects that it changes or depends on.
	Touches []string
	// Alone marks a fault that takes away what others need in order to be seen or fixed.
	Alone bool
	// FreshExporter marks a fault that rewrites the cluster's past, so that
	// Want holds only for an exporter that starts after Inject.
	FreshExporter bool
	// Counted marks a fault that shows only in the API server's own metrics.
	Counted bool
}

// Conflicts reports whether the two, at once, would give anything but the sum of their findings.
func (s Scenario) Conflicts(other Scenario) bool {
	return s.Alone || other.Alone || slices.ContainsFunc(s.Touches, func(t string) bool { return slices.Contains(other.Touches, t) })
}

// All lists every scenario.
var All = []Scenario{
	LimitRangeAtRisk, LimitRange, Flannel, RBACDeleted,
	EtcdMemberDown, QuorumLost, NoSpace, NodeReplaced, NotBootstrapped,
	APIDDown, NodeDown, TimeNotSynced, KubeletCrashLoop, KubeletImage, KubeletCSR, BadManifest, ControllerFailing,
	InvalidStaticPod, SchedulerCrashLoop, SchedulerBadFlag, StaleMirror, OrphanedMirror,
	WebhookWithoutService, WebhookWithoutEndpoint, WebhookFailingOpen, APIServiceUnavailable,
	LeaseNotRenewed, InstanceDown, EndpointDown,
}

// Short names for the tables of this package.
type (
	findings = []finding.Labels
	gauges   = []exporter.Gauge
	labels   = exporter.Labels
)

func steps(actions ...Action) Action {
	return func(ctx context.Context, c *cluster.Cluster) error {
		for _, action := range actions {
			if err := action(ctx, c); err != nil {
				return err
			}
		}
		return nil
	}
}

func apply(documents string) Action {
	return func(ctx context.Context, c *cluster.Cluster) error { return c.Apply(ctx, documents) }
}

func remove(documents string) Action {
	return func(ctx context.Context, c *cluster.Cluster) error { return c.Delete(ctx, documents) }
}

func onNode(name string, act func(context.Context, *cluster.Node) error) Action {
	return func(ctx context.Context, c *cluster.Cluster) error { return act(ctx, c.Node(name)) }
}

func onTalos(name string, act func(*standin.Node)) Action {
	return func(_ context.Context, c *cluster.Cluster) error {
		act(c.Node(name).Talos)
		return nil
	}
}

func syncMirrors(ctx context.Context, c *cluster.Cluster) error { return c.Sync(ctx) }

// failController has a Talos controller fail now, and again every few seconds.
func failController(node string, failure standin.ControllerFailure) Action {
	return failControllerWhile(func(context.Context, *cluster.Cluster) bool { return true }, node, failure)
}

// failControllerWhile is for a fault that someone may fix by hand.
func failControllerWhile(broken func(context.Context, *cluster.Cluster) bool, node string, failure standin.ControllerFailure) Action {
	return func(_ context.Context, c *cluster.Cluster) error {
		c.Node(node).Talos.LogControllerFailure(failure)
		c.Repeat(node+failure.Controller, 5*time.Second, func(ctx context.Context) error {
			if broken(ctx, c) {
				c.Node(node).Talos.LogControllerFailure(failure)
			}
			return nil
		})
		return nil
	}
}

func fixController(node, controller string) Action {
	return func(_ context.Context, c *cluster.Cluster) error {
		c.StopRepeating(node + controller)
		return nil
	}
}

// failing is the gauge of a check of `talosctl health` that does not pass.
func failing(check string) exporter.Gauge {
	return exporter.Gauge{Name: "check_passing", Labels: labels{"check": check}, Sum: 0}
}
