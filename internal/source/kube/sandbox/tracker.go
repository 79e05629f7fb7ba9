// Package sandbox follows the pods that have no sandbox, and what their events say of why.
package sandbox

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	// statusLag is how much later than an event the status may say that its pod got stuck.
	statusLag = 5 * time.Second
	// recentFailure is thrice the silence that a kubelet's spam filter imposes.
	recentFailure = 15 * time.Minute
	maxPods       = 200_000
)

// A Tracker joins two feeds, of events and of pods. Its methods are safe for concurrent use.
type Tracker struct {
	router *route.Router
	nodes  *store.Table[state.KubeNode]

	mu      sync.Mutex
	counter counter
	// pods are by the UID that the kubelet uses.
	pods map[types.UID]*pod
	// listed are the pods that are stuck or gone, in order. It and view are nil after a change.
	listed []*pod
	view   []*state.StuckPod
	// firstChecksDone is set once Confirm has been through its first batch.
	firstChecksDone bool
}

// A pod is what its status and its events have shown.
type pod struct {
	namespace, name string
	spec            unique.Handle[podSpec]
	// selected is set while the feed of pods shows it stuck, confirmed while only
	// reading it does, and ended once it has gone with no sandbox.
	selected, confirmed, ended bool
	wait                       state.Wait
	failure                    *failureKind
	// These are by the kubelet's clock. sandboxAt is the latest sign that it had one.
	since, waitAt, firstFailedAt, failedAt, sandboxAt time.Time
	// inherited is when the pods that it replaced began to fail as it does.
	inherited time.Time
	// seen is when its latest event arrived, and checkedAt when its status was last read.
	seen, checkedAt time.Time
}

// A podSpec is shared between the pods of a workload on a node.
type podSpec struct {
	owner                         state.Owner
	node, runtimeClass            string
	hostNetwork, mayWaitForVolume bool
}

// New returns an empty Tracker. Failures are counted only for these Nodes.
func New(router *route.Router, nodes *store.Table[state.KubeNode]) *Tracker {
	return &Tracker{router: router, nodes: nodes, counter: newCounter(), pods: map[types.UID]*pod{}}
}

func (t *Tracker) locked(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

func (p *pod) stuck() bool { return p.selected || p.confirmed }

// failing reports that its latest failure still explains it. A kubelet posts no
// status between a sandbox that comes up at last and the end of the first image pull.
func (p *pod) failing() bool {
	return p.failure != nil && p.failedAt.After(p.sandboxAt) && !p.failedAt.Add(statusLag).Before(p.since)
}

// failedWithin goes by the local clock as well, since a kubelet's may be far ahead.
func (p *pod) failedWithin(period time.Duration, clusterNow time.Time) bool {
	return p.failing() && clusterNow.Sub(p.failedAt) <= period && time.Since(p.seen) <= period
}

// setStatus needs the lock. It returns nil for a pod that there is nothing to know of.
func (t *Tracker) setStatus(object *corev1.Pod) *pod {
	uid, ended := kubeletUID(object), endedStuck(object)
	p := t.pods[uid]
	if p == nil {
		if !ended && !isStuck(object) {
			return nil
		}
		p = &pod{seen: time.Now()}
		t.pods[uid] = p
	}
	p.namespace, p.name, p.checkedAt = unique.Make(object.Namespace).Value(), object.Name, time.Now()
	p.spec = unique.Make(podSpec{
		owner: ownerOf(object), node: object.Spec.NodeName, runtimeClass: ptr.Deref(object.Spec.RuntimeClassName, ""),
		hostNetwork: object.Spec.HostNetwork, mayWaitForVolume: slices.ContainsFunc(object.Spec.Volumes, mayKeepWaiting),
	})
	if p.ended, p.confirmed = p.ended || ended, false; !ended {
		p.since = stuckSince(&object.Status)
	}
	t.listed, t.view = nil, nil
	return p
}

// StuckPods are sorted by namespace and name.
func (t *Tracker) StuckPods() []*state.StuckPod {
	now := t.router.ClusterTime(time.Now())
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.listed == nil {
		for _, p := range t.pods {
			if p.stuck() || p.ended {
				t.listed = append(t.listed, p)
			}
		}
		slices.SortFunc(t.listed, func(a, b *pod) int {
			return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.name, b.name))
		})
	}
	if t.view == nil {
		linkReplacements(t.listed, now)
		for _, p := range t.listed {
			if view := p.view(now); view != nil {
				t.view = append(t.view, view)
			}
		}
	}
	return t.view
}

func (p *pod) view(now time.Time) *state.StuckPod {
	spec := p.spec.Value()
	view := &state.StuckPod{
		Namespace: p.namespace, Name: p.name, Node: spec.node, Since: p.since,
		Owner: spec.owner, RuntimeClass: spec.runtimeClass, MayWaitForVolume: spec.mayWaitForVolume,
	}
	switch {
	case !p.stuck() && (!p.gone(now) || p.inherited.IsZero()):
		return nil
	case p.failing():
		view.Since, view.Gone, view.Failure = cmp.Or(p.inherited, p.since), !p.stuck(), p.failure.view()
	case spec.hostNetwork:
		return nil
	case !p.waitAt.Add(statusLag).Before(p.since):
		view.Wait = p.wait
	}
	return view
}

// Expire forgets what no longer matters, until ctx ends. It forgets nothing while
// one of the feeds is stale.
func (t *Tracker) Expire(ctx context.Context, feeds ...*store.Feed) {
	for route.Sleep(ctx, t.router.ProbeInterval) {
		if !store.Freshness(feeds...).Fresh() {
			continue
		}
		// An event can arrive a moment before the Node or the pod that it is about.
		unmatched, now, nodes := time.Now().Add(-t.router.StaleAfter()), t.router.ClusterTime(time.Now()), t.nodes.Rows()
		t.locked(func() {
			t.counter.expire(nodes, unmatched)
			maps.DeleteFunc(t.pods, func(_ types.UID, p *pod) bool {
				if p.ended {
					t.listed, t.view = nil, nil
				}
				return !p.stuck() && p.seen.Before(unmatched) && !p.failedWithin(recentFailure, now)
			})
		})
	}
}
