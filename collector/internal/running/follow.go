package running

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// A fault can be on every worker at once, so less is read of what they run.
const workerLines, controlPlaneLines = 300, 1000

var (
	serviceQueries = map[cause.Log]*state.LogQuery{
		cause.EtcdLog:    {Match: cause.EtcdLog.Match, Lines: controlPlaneLines},
		cause.KubeletLog: {Match: cause.KubeletLog.Match, Lines: workerLines},
		cause.ServiceLog: {Match: cause.ServiceLog.Match, Lines: workerLines},
	}
	corePodQuery = &state.LogQuery{Match: cause.ContainerLog.Match, Lines: controlPlaneLines}
	addonQuery   = &state.LogQuery{Match: cause.ContainerLog.Match, Lines: workerLines}
	// Talos logs each of these once, and then three lines for every API call.
	preparationQuery = &state.LogQuery{Match: cause.PreparationError, Keep: state.KeepLatest(8), Lines: state.WholeLog}
	podSyncQuery     = &state.LogQuery{Match: cause.PodSyncError, Keep: state.KeepLatest(16), Lines: workerLines}
)

const (
	// usualWait is how long any service may wait for the network, the time and its volumes.
	usualWait = 30 * time.Second
	// lasting is when a failure is no longer that of a start.
	lasting = 2 * time.Minute
	// longestBackOff is how long after a crash the kubelet may start the next run.
	longestBackOff = 6 * time.Minute
)

// because takes the line that says why. One that is not recognised is quoted,
// and displaces what state shows only if it is the last that a run had to say.
func (s State) because(source string, line cause.Line, ended bool) State {
	if line.Cause != finding.Other || ended {
		s.Cause = line.Cause
	}
	if s.Line = line; !strings.Contains(s.Evidence, line.Message) {
		s.Logged = source + ": " + line.Message
	}
	return s
}

// further adds the line of a second log, and keeps that of the first.
func (s State) further(source string, line cause.Line, why finding.Cause) State {
	if s.Logged != "" {
		s.Evidence += "; " + s.Logged
	}
	s.Cause, s.Line, s.Logged = why, line, source+": "+line.Message
	return s
}

// tell picks the line that says why. An error that healthy nodes log in passing
// is the reason if a run ended on it, or if the failure has lasted: a busy log's
// tail may be too short to show that the error has. Otherwise it is only quoted.
func tell(kept []cause.Line, now time.Time, ended, lasted bool) (cause.Line, bool) {
	line, found := cause.Verdict(kept, now)
	if found && (line.Cause != finding.Other || line.Weight == cause.Fatal) {
		return line, true
	}
	switch recent, logged := cause.RecentError(kept, now); {
	case logged && (ended || lasted && recent.Count > 1):
		return recent, true
	case logged && !found && recent.Weight == cause.Transient:
		recent.Cause = finding.Other
		return recent, true
	}
	return line, found
}

func hasLasted(c *state.Cluster, since time.Time) bool {
	return !since.IsZero() && c.Now.Sub(since) >= lasting
}

// FollowService looks for why a service is down: in its events, and then in the
// log that its state points to.
func FollowService(c *state.Cluster, r *check.Result, n *state.Node, id string, run State) State {
	service, listed := n.Service(id)
	if !listed || run.OK {
		return run
	}
	exited := service.State == "Failed" || service.Restarting(c.Now)
	event := service.LastEvent
	if service.State == state.ServiceRunning {
		if event = service.HealthMessage; exited {
			event = service.LastExit
		}
	}
	told := run
	justWaits := service.State == "Waiting" && !exited && c.Now.Sub(service.EventAt).Abs() < usualWait
	if line, found := kindOf(id).Read(event); found && (!justWaits || !line.UsualAtStartup()) {
		told = run.because("its last exit", line, exited)
	}

	switch {
	case service.State == "Failed" && strings.HasPrefix(event, "Condition failed") && (!told.Explained() || told.Cause == finding.Other):
		// A machine that stops cancels every wait.
		if !n.InTransition() || n.Talos.Machine.Data.Stage == "booting" {
			told.Cause = cause.StartAbandoned
		}
	case service.State == "Preparing":
		kept := r.Log(n, state.ServiceLog("machined"), preparationQuery).Current()
		if line, found := cause.HoldsUp(kept, id, service.EventAt); found {
			return run.because("machined", line, true)
		}
		// The kubelet has nothing else to prepare that takes time.
		if id == state.KubeletService && hasLasted(c, service.EventAt) {
			told.Cause = cause.ImagePullPending
		}
	case service.State == state.ServiceRunning || service.Restarting(c.Now) || service.State == "Failed" && service.LastEvent == service.LastExit:
		// In any other state the log is that of an earlier run, which was told to stop.
		line, found := verdictOn(c, r, n, id, exited, run.Since)
		if found && (line.Cause != finding.Other || told.Cause == run.Cause || told.Cause == finding.Other) {
			told = run.because(id, line, exited)
		}
	}
	if id == state.KubeletService {
		return FollowRuntime(c, r, n, told)
	}
	return told
}

// FollowRuntime goes on to the log of a runtime that does not answer, although it passes its health check.
func FollowRuntime(c *state.Cluster, r *check.Result, n *state.Node, run State) State {
	if run.Cause != cause.RuntimeDown || !n.ServiceWorks(runtimeService) {
		return run
	}
	kept := r.Log(n, state.ServiceLog(runtimeService), serviceQueries[cause.ServiceLog]).Current()
	// It says once, as it starts, that its CRI plugin does not load, and runs on without it.
	runtime, _ := n.Service(runtimeService)
	i := slices.IndexFunc(kept, func(line cause.Line) bool {
		return line.Cause == cause.ConfigInvalid && strings.Contains(line.Message, "failed to load plugin") && !line.Time.Before(runtime.Started.Add(-usualWait))
	})
	if i >= 0 {
		return run.further(runtimeService, kept[i], kept[i].Cause)
	}
	switch line, found := tell(kept, c.Now, false, hasLasted(c, run.Since)); {
	case found && slices.Contains(OfRuntime, line.Cause):
		return run.further(runtimeService, line, line.Cause)
	case found:
		// It logs the errors of every container too, so only what is about itself is the reason.
		return run.further(runtimeService, line, run.Cause)
	}
	return run
}

const runtimeService = "cri"

// OfRuntime are the causes that keep a runtime that runs from serving.
var OfRuntime = []finding.Cause{cause.RuntimeDataCorrupt, cause.ConfigInvalid, cause.NoSpace, cause.DiskIOError, cause.TooManyOpenFiles}

// FollowKubelet looks for why a kubelet that works does not get through to Kubernetes.
func FollowKubelet(c *state.Cluster, r *check.Result, n *state.Node, run State) State {
	kubelet, _ := n.Service(state.KubeletService)
	if !n.ServiceWorks(state.KubeletService) {
		return run
	}
	if line, found := verdictOn(c, r, n, state.KubeletService, false, kubelet.Started); found {
		return run.because(state.KubeletService, line, run.Cause == finding.Unknown && line.Weight != cause.Transient)
	}
	return run
}

func kindOf(service string) cause.Log {
	if kind := cause.LogOf(service); serviceQueries[kind] != nil {
		return kind
	}
	return cause.ServiceLog
}

func verdictOn(c *state.Cluster, r *check.Result, n *state.Node, service string, exited bool, since time.Time) (cause.Line, bool) {
	kind := kindOf(service)
	// etcd and the kubelet say when they give up, and log much else before.
	ended := exited && kind == cause.ServiceLog
	now := c.Now
	if last, _ := n.Service(service); ended && !last.Exited.IsZero() {
		now = last.Exited
	}
	line, found := tell(r.Log(n, state.ServiceLog(service), serviceQueries[kind]).Current(), now, ended, !exited && hasLasted(c, since))
	// A service's log spans its runs, and not every program marks where one starts.
	return line, found && (exited || line.Weight != cause.Fatal || c.Now.Sub(line.Time) < longestBackOff)
}

// FollowAddon looks for why the pod of a CNI, kube-proxy or CoreDNS is down.
func FollowAddon(c *state.Cluster, r *check.Result, pod *state.AddonPod) State {
	run, n := Pod(pod.Health), c.Node(pod.Node)
	if run.Evidence = pod.Namespace + "/" + pod.Name + ": " + run.Evidence; n == nil || run.OK {
		return run
	}
	return systemPod{n, pod.Namespace, pod.Name, pod.Health, cause.ContainerLog, addonQuery}.follow(c, r, run)
}

// FollowKubeProxy looks for why a kube-proxy that is ready leads a pod nowhere. It
// has no probe, and goes on when it cannot write its rules.
func FollowKubeProxy(c *state.Cluster, r *check.Result, proxy *state.AddonPod, run State) State {
	name := string(state.KubeProxy)
	kept := r.PodLog(c, c.Node(proxy.Node), state.ContainerLog(proxy.Namespace, proxy.Name, name), addonQuery).Current()
	line, found := tell(kept, c.Now, false, hasLasted(c, run.Since))
	switch {
	case !found:
		return run
	case line.Cause == cause.IptablesUnavailable || line.Cause == cause.KernelModuleMissing || line.Count > 1 && failedSync.MatchString(line.Message):
		return run.further(name, line, ServiceProxyFailing.Cause)
	}
	return run.further(name, line, run.Cause)
}

var failedSync = regexp.MustCompile(`(?i)failed to execute iptables-restore|nftables sync failed|^sync failed`)

// FollowStaticPod looks for why a static pod does not do its job. Of a pod that
// is not the control plane's own, it takes nothing that the pod has written.
func FollowStaticPod(c *state.Cluster, r *check.Result, pod *state.NodePod, run State) State {
	p := systemPod{node: pod.Node, namespace: pod.Namespace, name: pod.MirrorName(), kind: cause.ContainerLog}
	switch health := HealthOf(pod); {
	case pod.NotRendered:
		return run
	case pod.NeverStarted():
		p.health.Phase = corev1.PodPending
	case health != nil:
		p.health = *health
	case pod.Wanted != nil && pod.Wanted.Containers == state.ContainersStopped:
		p.health.Waiting = crashLoopBackOff
	}
	if p.health.Container == "" {
		p.health.Container = pod.MainContainer().Name
	}
	switch {
	case pod.Core():
		p.query = corePodQuery
	case pod.Namespace == metav1.NamespaceSystem && pod.Name == state.EtcdService:
		p.kind, p.query = cause.EtcdLog, serviceQueries[cause.EtcdLog]
	}
	return p.follow(c, r, run)
}

// FollowCorePod looks for why a control-plane pod that is ready does not do its job.
func FollowCorePod(c *state.Cluster, r *check.Result, n *state.Node, name string, since time.Time) State {
	for _, pod := range c.StaticPodsOf(n) {
		if run, _ := StaticPod(pod); run.OK && pod.Core() && pod.Name == name {
			return FollowStaticPod(c, r, pod, State{Since: since})
		}
	}
	return State{}
}

// SlowDisk finds a member of etcd that logs slow syncs, for choice that on the given node.
func SlowDisk(c *state.Cluster, r *check.Result, own *state.Node) (member *state.Node, sync cause.Line) {
	for _, n := range c.ControlPlanes {
		if line, slow := slowSync(c, r, n); slow && (member == nil || n == own) {
			member, sync = n, line
		}
	}
	return member, sync
}

// slowSync returns the latest slow sync of a node's etcd, if it has had several.
func slowSync(c *state.Cluster, r *check.Result, n *state.Node) (cause.Line, bool) {
	for _, line := range r.Log(n, state.ServiceLog(state.EtcdService), serviceQueries[cause.EtcdLog]).Current() {
		if line.Cause == cause.EtcdDiskSlow && line.Count > 1 && c.Now.Sub(line.Time) < longestBackOff {
			return line, true
		}
	}
	return cause.Line{}, false
}

type systemPod struct {
	node            *state.Node
	namespace, name string
	health          state.PodHealth
	kind            cause.Log
	// query is nil for a pod whose output is not to be read.
	query *state.LogQuery
}

// follow asks the pod's status first, and then whoever saw the failure: the
// kubelet if no container ran, else the container.
func (p systemPod) follow(c *state.Cluster, r *check.Result, run State) State {
	health, exit := p.health, p.health.LastExit
	exited := health.Waiting == crashLoopBackOff || health.DownByExit() && (exit.At.IsZero() || c.Now.Sub(exit.At) < longestBackOff)
	switch {
	case run.Cause == cause.ImagePull:
		if why := cause.Classify(cause.ImageMessage, health.Message); why != finding.Other && why != finding.Unknown {
			return run.because("", cause.Line{Cause: why, Message: health.Message}, true)
		}
		return p.askKubelet(r, run)
	case strings.HasSuffix(health.Waiting, "Error"):
		line, _ := p.kind.Read(health.Message)
		return run.because("", cause.Line{Cause: cmp.Or(line.Cause, finding.Other), Message: health.Message}, true)
	case exited && exit.Reason == "OOMKilled":
		return run.because(health.Container, cause.Line{Cause: cause.OOMKilled, Message: "its last run ended as OOMKilled"}, true)
	case health.Phase == corev1.PodPending && health.Container == "", health.Waiting == "ContainerCreating", run.Cause == finding.Unknown && health.Phase == corev1.PodPending:
		return p.askKubelet(r, run)
	case p.query == nil || health.Container == "":
		return run
	}

	log, now := state.ContainerLog(p.namespace, p.name, health.Container), c.Now
	// What a program logged before a signal ended it is not why it ended.
	ended := exited && exit.Code != 137 && exit.Code != 143
	told := run
	if exited {
		log, now = state.ExitedContainerLog(p.namespace, p.name, health.Container), time.Time{}
		if line, found := p.kind.Read(exit.Message); found {
			if told = run.because(health.Container, line, ended); line.Cause != finding.Other && line.Weight > cause.Transient {
				return told
			}
		}
	}
	if line, found := tell(r.PodLog(c, p.node, log, p.query).Current(), now, ended, hasLasted(c, run.Since)); found {
		return run.because(health.Container, line, ended)
	}
	return told
}

func (p systemPod) askKubelet(r *check.Result, run State) State {
	line := state.Latest(r.Log(p.node, state.KubeletLog, podSyncQuery).Current(), p.namespace+"/"+p.name)
	if line == nil || line.Time.Before(run.Since) {
		return run
	}
	return run.because(state.KubeletService, *line, run.Cause == finding.Unknown)
}
