package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	// bootLag is how long after a boot a source may first tell of it.
	bootLag = 15 * time.Minute
	// renderLag is how long after a boot Talos may still be numbering the revisions of its static pods afresh.
	renderLag = 5 * time.Minute
)

// nodeChanges notices what happens to nodes and their static pods.
type nodeChanges struct {
	known map[string]*nodeFacts
	// listed is set once the list of nodes has been read, after which a new one has joined.
	listed bool
}

// nodeFacts are the last that were known. Each source tells of an upgrade in its
// own time, so what each said is kept apart.
type nodeFacts struct {
	member, cordoned                 bool
	kubelet                          string
	talos, talosByKube, talosByTalos string
	bootByKube                       string
	bootByTalos                      time.Time
	// rebootHeard is when one source, rebootWitness, told of a reboot that the other has yet to.
	rebootHeard   time.Time
	rebootWitness string
	// rebooted is when either source last told of a reboot.
	rebooted time.Time
	pods     map[podKey]revision
}

type podKey struct {
	namespace, name string
	fromTalos       bool
}

// A revision tells one version of a static pod from the next.
type revision struct{ image, hash, config, secrets string }

// moved stores a value that is known, and reports whether it replaces another.
func moved[T comparable](known *T, current T) (old T, changed bool) {
	var unknown T
	if old = *known; current != unknown {
		*known = current
	}
	return old, old != unknown && old != *known
}

func nodeEvent(kind finding.EventKind, at time.Time, node, happened string) finding.Event {
	return finding.Event{Time: at, Kind: kind, Node: node, Summary: node + " " + happened}
}

func (t *nodeChanges) update(c *state.Cluster) (events []finding.Event) {
	if t.known == nil {
		t.known = map[string]*nodeFacts{}
	}
	// Kubernetes has the list of nodes, if it is read at all.
	listed := c.Fresh(state.Nodes) || c.Kube == nil && c.Fresh(state.Services)
	for _, n := range c.Nodes {
		facts := t.known[n.Name]
		if facts == nil {
			facts = &nodeFacts{cordoned: n.Kube != nil && n.Kube.Cordoned}
			t.known[n.Name] = facts
		}
		if listed {
			member := n.Kube != nil || c.Kube == nil && n.Talos.Named
			switch {
			case member && !facts.member && t.listed && isNew(c, n):
				events = append(events, nodeEvent(finding.NodeJoined, c.Now, n.Name, "joined"))
			case !member && facts.member:
				events = append(events, nodeEvent(finding.NodeLeft, c.Now, n.Name, "left"))
			}
			facts.member = member
		}
		events = append(append(events, facts.updateMachine(c, n)...), facts.updatePods(c, n)...)
	}
	if listed && len(t.known) > len(c.Nodes) {
		for _, name := range slices.Sorted(maps.Keys(t.known)) {
			if c.Node(name) != nil {
				continue
			}
			// One that is still there has only come to be ignored.
			if t.known[name].member && c.AnyNode(name) == nil {
				events = append(events, nodeEvent(finding.NodeLeft, c.Now, name, "left"))
			}
			delete(t.known, name)
		}
	}
	t.listed = t.listed || listed
	return events
}

// isNew tells a machine that has just joined from one that Talos has only just found.
func isNew(c *state.Cluster, n *state.Node) bool {
	return n.Kube != nil || c.Now.Sub(n.Talos.Machine.Data.Booted) < bootLag
}

func (f *nodeFacts) updateMachine(c *state.Cluster, n *state.Node) (events []finding.Event) {
	add := func(kind finding.EventKind, at time.Time, happened string) {
		events = append(events, nodeEvent(kind, at, n.Name, happened))
	}
	kube, talos, booted := &state.KubeNode{Cordoned: f.cordoned}, &state.TalosNode{}, c.Now
	if n.KubeFresh {
		kube = n.Kube
	}
	if n.APIDUp {
		talos = n.Talos
	}
	// A boot time that is not recent comes of the node's clock.
	if at := talos.Machine.Data.Booted; at.Before(c.Now) && c.Now.Sub(at) < bootLag {
		booted = at
	}

	if _, changed := moved(&f.bootByTalos, talos.Machine.Data.Booted.UTC()); changed && f.isNewReboot("talos", c.Now) {
		add(finding.NodeRebooted, booted, "rebooted")
	}
	if _, changed := moved(&f.bootByKube, kube.BootID); changed && f.isNewReboot("kubernetes", c.Now) {
		add(finding.NodeRebooted, c.Now, "rebooted")
	}
	for _, said := range []struct {
		known   *string
		current string
	}{{&f.talosByTalos, talos.Version.Data.Tag}, {&f.talosByKube, kube.TalosVersion}} {
		if _, changed := moved(said.known, said.current); changed && said.current != f.talos {
			add(finding.TalosChanged, booted, went("Talos", f.talos, said.current))
			f.talos = said.current
		}
		f.talos = cmp.Or(f.talos, said.current)
	}
	if old, changed := moved(&f.kubelet, kube.KubeletVersion); changed {
		add(finding.KubeletChanged, c.Now, went("kubelet", old, f.kubelet))
	}
	switch {
	case kube.Cordoned && !f.cordoned:
		add(finding.NodeCordoned, cmp.Or(kube.CordonedSince, c.Now), "was cordoned")
	case !kube.Cordoned && f.cordoned:
		add(finding.NodeUncordoned, c.Now, "was uncordoned")
	}
	f.cordoned = kube.Cordoned
	return events
}

func (f *nodeFacts) isNewReboot(witness string, now time.Time) bool {
	if f.rebooted = now; f.rebootWitness != witness && now.Sub(f.rebootHeard) < bootLag {
		f.rebootHeard = time.Time{}
		return false
	}
	f.rebootWitness, f.rebootHeard = witness, now
	return true
}

func went(program, from, to string) string {
	return fmt.Sprintf("went from %s %s to %s", program, strings.TrimPrefix(from, "v"), strings.TrimPrefix(to, "v"))
}

// updatePods goes by Talos where that lists the pod, since a refused mirror shows no change.
func (f *nodeFacts) updatePods(c *state.Cluster, n *state.Node) (events []finding.Event) {
	pods := c.StaticPodsOf(n)
	for _, pod := range pods {
		var spec *corev1.Pod
		key := podKey{pod.Namespace, pod.Name, true}
		switch _, byTalos := f.pods[key]; {
		case pod.Wanted != nil:
			spec = pod.Wanted.Pod
		case pod.Mirror != nil && !byTalos:
			key.fromTalos, spec = false, pod.Mirror.Pod
		default:
			continue
		}
		notes := spec.Annotations
		current := revision{pod.MainContainer().Image, notes["kubernetes.io/config.hash"], notes["talos.dev/config-version"], notes["talos.dev/secrets-version"]}
		switch old, known := f.pods[key]; {
		case !known || old == current:
		case tagOf(old.image) != tagOf(current.image):
			events = append(events, podEvent(pod, c.Now, went("image", tagOf(old.image), tagOf(current.image))))
		case !n.RunsTalos() || c.Now.Sub(f.rebooted) > renderLag:
			events = append(events, podEvent(pod, c.Now, "got a new revision"))
		}
		if f.pods == nil {
			f.pods = map[podKey]revision{}
		}
		f.pods[key] = current
	}
	// A pod that is away is remembered for its return, within reason.
	const mostAway = 16
	if len(f.pods) > 2*len(pods)+mostAway {
		f.pods = nil
	}
	return events
}

func podEvent(pod *state.NodePod, at time.Time, happened string) finding.Event {
	return finding.Event{Time: at, Kind: finding.StaticPodChanged, Node: pod.Node.Name, Subject: pod.Name, Summary: pod.Name + " on " + pod.Node.Name + " " + happened}
}

func tagOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	return image[strings.LastIndex(image, ":")+1:]
}

// recordedNodeChanges are those of which the cluster keeps the time.
func recordedNodeChanges(c *state.Cluster, wanted func(time.Time) bool) (events []finding.Event) {
	for _, n := range c.Nodes {
		add := func(kind finding.EventKind, at time.Time, happened string) {
			if wanted(at) {
				events = append(events, nodeEvent(kind, at, n.Name, happened))
			}
		}
		var booted time.Time
		if n.APIDUp {
			booted = n.Talos.Machine.Data.Booted
			add(finding.NodeRebooted, booted, strings.TrimSpace("booted Talos "+strings.TrimPrefix(n.TalosVersion(), "v")))
		}
		if n.KubeFresh {
			add(finding.NodeJoined, n.Kube.Created, "joined")
			add(finding.NodeCordoned, n.Kube.CordonedSince, "was cordoned")
		}
		for _, pod := range c.StaticPodsOf(n) {
			switch {
			case pod.Wanted != nil && !booted.IsZero() && pod.Wanted.Updated.Sub(booted) > renderLag && wanted(pod.Wanted.Updated):
				events = append(events, podEvent(pod, pod.Wanted.Updated, "got a new revision"))
			case pod.Wanted == nil && pod.Mirror != nil && wanted(pod.Mirror.Pod.CreationTimestamp.Time):
				events = append(events, podEvent(pod, pod.Mirror.Pod.CreationTimestamp.Time, "got a new mirror pod"))
			}
		}
	}
	return events
}
