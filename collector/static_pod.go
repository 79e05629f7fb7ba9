package collector

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const kubeAPIServer = "kube-apiserver"

var corePods = []string{kubeAPIServer, "kube-controller-manager", "kube-scheduler"}

// staticPod is one static pod on one node, as each source shows it.
type staticPod struct {
	node            *node
	namespace, name string
	// wanted is nil unless Talos lists it now, and mirror unless Kubernetes does.
	wanted *state.StaticPod
	mirror *state.MirrorPod
	// orphaned is a mirror that Talos does not want, and notRendered a core pod
	// that Talos should list and does not.
	orphaned, notRendered bool
}

func (c *Cluster) mirrorsByNode() map[string][]*state.MirrorPod {
	mirrors := map[string][]*state.MirrorPod{}
	if c.kubeFresh(state.MirrorPods) {
		for _, mirror := range c.Kube.MirrorPods.Data {
			mirrors[mirror.Node] = append(mirrors[mirror.Node], mirror)
		}
	}
	return mirrors
}

// staticPodsOf joins what should run on a node with what is registered. Where
// Talos cannot say what should run, the kind of cluster does, so that the
// answer never depends on what this exporter happened to see earlier.
func (c *Cluster) staticPodsOf(n *node, mirrors []*state.MirrorPod) []*staticPod {
	var pods []*staticPod
	entry := func(namespace, name string) (*staticPod, bool) {
		for _, pod := range pods {
			if pod.namespace == namespace && pod.name == name {
				return pod, false
			}
		}
		pods = append(pods, &staticPod{node: n, namespace: namespace, name: name})
		return pods[len(pods)-1], true
	}

	listed := n.apidUp && n.talos.StaticPods.Err() == nil
	switch {
	case listed:
		for i := range n.talos.StaticPods.Data {
			wanted := &n.talos.StaticPods.Data[i]
			pod, _ := entry(wanted.Namespace, wanted.Name)
			pod.wanted = wanted
		}
		// The other two can be turned off. All three go while etcd is down.
		if n.controlPlane() && n.etcdHealthy() {
			pod, added := entry(metav1.NamespaceSystem, kubeAPIServer)
			pod.notRendered = added
		}
	case c.expectsCorePods(n):
		for _, name := range corePods {
			entry(metav1.NamespaceSystem, name)
		}
	}
	for _, expected := range c.Config.Expect.StaticPods {
		if expected.Nodes == config.AllNodes || (expected.Nodes == config.Workers) != n.controlPlane() {
			entry(expected.Namespace, expected.Name)
		}
	}
	for _, mirror := range mirrors {
		pod, added := entry(mirror.Namespace, mirror.StaticPod)
		pod.mirror = mirror
		pod.orphaned = added && listed && !fromManifestFolder(mirror.Pod) && (!pod.core() || n.etcdHealthy())
	}
	return slices.DeleteFunc(pods, func(pod *staticPod) bool {
		return matchesNamespaced(c.Config.Ignore.StaticPods, pod.namespace, pod.name)
	})
}

func (c *Cluster) expectsCorePods(n *node) bool {
	return n.controlPlane() && (n.runsTalos() || c.isKubeadm())
}

func matchesNamespaced(patterns config.Patterns, namespace, name string) bool {
	return len(patterns) > 0 && (patterns.Match(name) || patterns.Match(namespace+"/"+name))
}

func (p *staticPod) core() bool {
	return p.namespace == metav1.NamespaceSystem && slices.Contains(corePods, p.name)
}

func (p *staticPod) mirrorName() string { return p.name + "-" + strings.ToLower(p.node.name) }

func (p *staticPod) labels() []string { return []string{p.node.name, p.namespace, p.name} }

func (p *staticPod) target() finding.Target { return p.node.targetObject(p.namespace, p.mirrorName()) }

func (p *staticPod) finding(problem finding.Problem, cause finding.Cause) labels {
	return labels{Problem: problem, Cause: cause, Node: p.node.name, Subject: p.name}
}

// mainContainer is zero if neither source has the pod.
func (p *staticPod) mainContainer() corev1.Container {
	switch {
	case p.wanted != nil && len(p.wanted.Pod.Spec.Containers) > 0:
		return p.wanted.Pod.Spec.Containers[0]
	case p.mirror != nil && len(p.mirror.Pod.Spec.Containers) > 0:
		return p.mirror.Pod.Spec.Containers[0]
	}
	return corev1.Container{}
}

// neverStarted heeds the mirror, since Talos does not list a sandbox that has stopped.
func (p *staticPod) neverStarted() bool {
	ended := p.mirror != nil && (p.mirror.Health.Phase == corev1.PodSucceeded || p.mirror.Health.Phase == corev1.PodFailed)
	return p.wanted != nil && neverStarted(*p.wanted) && (!ended || restartsAlways(p.wanted.Pod))
}

func neverStarted(pod state.StaticPod) bool {
	return pod.Status == nil && pod.Containers == state.NoSandbox
}

// runState is whether a pod works, and if not, why.
type runState struct {
	running  bool
	cause    finding.Cause
	evidence string
	since    time.Time
}

// runState asks Talos's status first, then the mirror's, then the runtime: a
// missing status alone says nothing, since Talos has none whenever it cannot
// ask the kubelet.
func (p *staticPod) runState() (run runState, known bool) {
	mirrorTells := p.mirror != nil && p.node.kubeFresh && !p.node.silent() && !p.mirror.Health.Since.IsZero()
	switch {
	case p.notRendered:
		return runState{cause: finding.NotRendered, evidence: "Talos lists no such static pod"}, true
	case p.neverStarted():
		return runState{cause: finding.Unknown, evidence: "Talos wants the pod, and the runtime has never heard of it", since: p.wanted.Updated}, true
	case p.wanted != nil && p.wanted.Status != nil:
		return stateOf(*p.wanted.Status), true
	case mirrorTells:
		return stateOf(p.mirror.Health), true
	case p.wanted != nil && p.wanted.Containers == state.ContainersRunning:
		return runState{running: true}, true
	case p.wanted != nil && p.wanted.Containers == state.ContainersStopped && restartsAlways(p.wanted.Pod):
		return runState{cause: finding.NotReady, evidence: "none of its containers is running"}, true
	}
	return runState{}, false
}

func restartsAlways(pod *corev1.Pod) bool {
	return cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways
}

// stateOf reads a pod's status. One that ran to completion has done its job.
func stateOf(health state.PodHealth) runState {
	if health.Ready || health.Phase == corev1.PodSucceeded {
		return runState{running: true}
	}
	run := runState{cause: finding.NotReady, since: health.Since}
	switch health.Waiting {
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		run.cause = finding.ImagePull
	case "CrashLoopBackOff":
		run.cause = finding.CrashLoop
	case "":
		// Between back-offs a crashing container is running or terminated.
		if health.LastExitCode != 0 && health.Restarts > 1 {
			run.cause = finding.CrashLoop
		}
	}
	run.evidence = fmt.Sprintf("%s and not ready, %d restarts", cmp.Or(health.Phase, corev1.PodPending), health.Restarts)
	if health.LastExitCode != 0 {
		run.evidence += fmt.Sprintf(", last exit code %d", health.LastExitCode)
	}
	if health.Waiting != "" {
		run.evidence += strings.TrimSuffix(fmt.Sprintf("; %s: %s", health.Waiting, health.Message), ": ")
	}
	return run
}
