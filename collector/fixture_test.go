package collector

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector/internal/stock"
	"github.com/taloshealthexporter/talos-health-exporter/collector/network"
	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	now     = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	longAgo = now.Add(-48 * time.Hour)
	isReady = state.PodHealth{Phase: corev1.PodRunning, Ready: true, Since: longAgo}
)

func ago(d time.Duration) time.Time { return now.Add(-d) }

// world is a pair of snapshots for a test to break.
type world struct {
	kube   *state.Kubernetes
	talos  *state.Talos
	config *config.Config
	// off names the collectors that are turned off.
	off []string
	// logs holds the text of each node's logs, until it is read.
	logs map[nodeLog]string
}

// healthyWorld is Talos 1.12 with flannel, on cp1 to cp3, w1 and w2.
func healthyWorld() *world {
	w := &world{kube: &state.Kubernetes{Minor: 34}, talos: &state.Talos{}, config: config.Default()}
	k := w.kube
	w.talos.SetErr(nil)
	for _, input := range state.KubeInputs {
		k.Freshness(input).SetErr(nil)
	}
	for _, workload := range []state.Workload{
		{Addon: state.Flannel, Kind: "DaemonSet", Name: "kube-flannel", Desired: 5},
		{Addon: state.KubeProxy, Kind: "DaemonSet", Name: "kube-proxy", Desired: 5},
		{Addon: state.CoreDNS, Kind: "Deployment", Name: "coredns", Desired: 1},
	} {
		workload.Namespace, workload.Selector = "kube-system", "k8s-app="+string(workload.Addon)
		workload.Placement = &corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}}
		k.Workloads.Data = append(k.Workloads.Data, &workload)
	}
	w.addPod(state.CoreDNS, "w1")
	for i, name := range []string{"cp1", "cp2", "cp3", "w1", "w2"} {
		w.addNode(name, uint64(i+1))
	}
	k.RBAC.Data = map[state.RBACKey]*state.RBACObject{}
	w.install(slices.Concat(stock.BuiltIn, stock.VersionedBuiltIn, stock.TalosBootstrap, stock.TalosNodes, stock.Flannel, stock.TalosKubeProxy, stock.CoreDNS)...)
	for _, name := range state.CorePods[1:] {
		k.Leases.Data = append(k.Leases.Data, &state.Lease{LeaseKey: state.LeaseKey{Namespace: "kube-system", Name: name}, Holder: "cp1_a", Duration: 15 * time.Second})
	}
	k.APIServers.Data.Configured = answering("192.0.2.100:6443", "")
	k.APIServers.Data.Endpoint = new(answering("192.0.2.100:6443", ""))
	k.APIServerCounts.Data = []*state.APIServerMetrics{{Address: "192.0.2.1:6443", Node: "cp1", Compared: true, SlowWrite: 600 * time.Millisecond}}
	return w
}

func answering(address, node string) state.Probe {
	return state.Probe{Address: address, Node: node, EverAnswered: true, Ready: true, CertificateExpiry: now.AddDate(0, 6, 0)}
}

func (w *world) addNode(name string, number uint64) {
	address, controlPlane := fmt.Sprintf("192.0.2.%d", number), strings.HasPrefix(name, "cp")
	w.kube.Nodes.Data = append(w.kube.Nodes.Data, &state.KubeNode{
		Name: name, Addresses: []string{address}, ControlPlane: controlPlane, TalosVersion: "v1.12.6", KubeletVersion: "v1.34.3", Ready: corev1.ConditionTrue,
		BootID: fmt.Sprint("boot-", number),
	})
	w.addPod(state.Flannel, name)
	w.addPod(state.KubeProxy, name)
	n := &state.TalosNode{Name: name, Named: true, Hostname: name, Address: address, Addresses: []string{address}, ControlPlane: controlPlane, Liveness: state.Up}
	w.talos.Nodes = append(w.talos.Nodes, n)
	for _, view := range n.Views() {
		view.SetErr(nil)
	}
	n.Version.Data.Tag = "v1.12.6"
	equip(n)
	n.Machine.Data = state.Machine{Stage: state.StageRunning, Booted: longAgo, Ready: true}
	n.TimeSynced.Data, n.MemoryBytes.Data, n.Disk.Data.Bytes = true, 4<<30, 20<<30
	n.Services.Data = []state.Service{{ID: state.KubeletService, State: state.ServiceRunning, Healthy: true}, {ID: "dashboard", State: state.ServiceRunning}}
	if !controlPlane {
		return
	}

	n.Services.Data = append(n.Services.Data, state.Service{ID: state.EtcdService, State: state.ServiceRunning, Healthy: true})
	n.Etcd.MemberID, n.Etcd.QuotaBytes = number, 2<<30
	n.Etcd.Status.Data = state.EtcdStatus{MemberID: number, Leader: 1, SizeBytes: 1 << 20, InUseBytes: 1 << 19, AppliedIndex: 9000, PreviousRaftIndex: 8900}
	for id := uint64(1); id <= 3; id++ {
		n.Etcd.Members.Data = append(n.Etcd.Members.Data, state.EtcdMember{ID: id, Hostname: fmt.Sprint("cp", id), PeerHosts: []string{fmt.Sprint("192.0.2.", id)}})
	}
	n.Bootstrap.Data = &state.Bootstrap{Manifests: []state.Manifest{
		{ID: "01-csr", Applied: true, Objects: stock.TalosBootstrap},
		{ID: "05-flannel", Applied: true, Objects: stock.Flannel},
		{ID: "11-talos-node-rbac-template", Applied: true, Objects: stock.TalosNodes},
	}}
	for _, component := range state.CorePods {
		pod := admission.TalosDefault(component)
		pod.Annotations = map[string]string{"talos.dev/config-version": "1"}
		n.StaticPods.Data = append(n.StaticPods.Data, state.StaticPod{Namespace: "kube-system", Name: component, Pod: pod, Status: new(isReady), Updated: longAgo})
		w.addMirror(name, component, pod.DeepCopy())
	}
	w.kube.APIServers.Data.Instances = append(w.kube.APIServers.Data.Instances, answering(address+":6443", name))
}

func (w *world) addMirror(node, name string, pod *corev1.Pod) {
	w.kube.MirrorPods.Data = append(w.kube.MirrorPods.Data, &state.MirrorPod{Namespace: "kube-system", Node: node, StaticPod: name, Pod: pod, Health: isReady})
}

func (w *world) addPod(addon state.Addon, node string) {
	w.kube.AddonPods.Data = append(w.kube.AddonPods.Data, &state.AddonPod{Addon: addon, Namespace: "kube-system", Name: string(addon) + "-" + node, Node: node, Health: isReady})
}

// install copies, so that a test can change a live object and not the tables.
func (w *world) install(objects ...*state.RBACObject) {
	for _, object := range objects {
		live := *object
		live.Created = longAgo
		w.kube.RBAC.Data[live.RBACKey] = &live
	}
}

func (w *world) uninstall(objects ...*state.RBACObject) {
	for _, object := range objects {
		delete(w.kube.RBAC.Data, object.RBACKey)
	}
}

func find[T any](list []T, matches func(T) bool) T { return list[slices.IndexFunc(list, matches)] }

func (w *world) node(name string) *state.KubeNode {
	return find(w.kube.Nodes.Data, func(n *state.KubeNode) bool { return n.Name == name })
}

func (w *world) machine(name string) *state.TalosNode {
	return find(w.talos.Nodes, func(n *state.TalosNode) bool { return n.Name == name })
}

func (w *world) service(node, id string) *state.Service {
	services := w.machine(node).Services.Data
	return &services[slices.IndexFunc(services, func(s state.Service) bool { return s.ID == id })]
}

func (w *world) pod(name string) *state.AddonPod {
	return find(w.kube.AddonPods.Data, func(p *state.AddonPod) bool { return p.Name == name })
}

func (w *world) eachControlPlane(change func(*state.TalosNode)) {
	for _, n := range w.talos.Nodes[:3] {
		change(n)
	}
}

// powerOff makes both sources lose a node.
func (w *world) powerOff(name string) {
	w.node(name).Ready, w.machine(name).Liveness = corev1.ConditionUnknown, state.Down
}

// becomeKubeadm turns the cluster into kubeadm's, with no Talos.
func (w *world) becomeKubeadm() {
	w.talos, w.kube.Kubeadm.Data = nil, &state.KubeadmConfig{KubernetesVersion: "v1.34.3"}
	for _, n := range w.kube.Nodes.Data {
		n.TalosVersion = ""
	}
	w.uninstall(slices.Concat(stock.TalosBootstrap, stock.TalosNodes)...)
	w.install(slices.Concat(stock.Kubeadm, stock.KubeadmKubeProxy, []*state.RBACObject{stock.KubeadmAdminsBinding})...)
}

func systemObject(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "kube-system", Name: name}
}

// outcome is what all the collectors make of a world, as text.
type outcome struct {
	findings, links, unchecked, blind, logs []string
	series                                  map[string]float64
	text                                    string
}

func (w *world) cluster() *state.Cluster {
	w.readLogs()
	return state.Join(now, w.kube, w.talos, w.config)
}

func (w *world) judge(t *testing.T) outcome {
	t.Helper()
	o := outcome{series: map[string]float64{}}
	report := check.Run(w.cluster(), Of(slices.DeleteFunc(slices.Clone(All), func(c Collector) bool { return slices.Contains(w.off, c.Name) })...))
	for _, f := range report.Findings {
		o.findings = append(o.findings, strings.Join(strings.Fields(fmt.Sprintln(f.Severity, f.Problem, f.Cause, f.Node, f.Subject, f.Culprit, f.Plugin)), " "))
		if f.CausedBy != "" {
			root := find(report.Findings, func(other finding.Finding) bool { return other.ID == f.CausedBy })
			o.links = append(o.links, strings.Join(strings.Fields(fmt.Sprintln(f.Problem, f.Node, "<", root.Problem, root.Node)), " "))
		}
		o.text += strings.Join(f.Evidence, "\n") + "\n" + f.Fix + "\n"
	}
	for _, entry := range report.Unchecked {
		if !entry.Skipped {
			o.unchecked = append(o.unchecked, strings.TrimSpace(entry.Collector+" "+entry.Node))
		}
	}
	for _, r := range report.Results {
		w.holdToDeclaration(t, r)
		for _, sample := range r.Samples {
			name := strings.TrimPrefix(sample.Desc.Name, "talos_health_") + "{" + strings.Join(sample.Labels, ",") + "}"
			if _, repeated := o.series[name]; repeated {
				t.Errorf("%s is repeated", name)
			}
			o.series[name] = sample.Value
		}
		if r.Blind && !slices.Contains(o.blind, r.Check.Collector) {
			o.blind = append(o.blind, r.Check.Collector)
		}
		if !slices.Contains(r.Check.Problems, network.DNSForwardingFailing) {
			o.logs = slices.AppendSeq(o.logs, maps.Keys(r.Logs))
		}
	}
	slices.Sort(o.blind)
	slices.Sort(o.logs)
	return o
}

// absent stands for a series that must not be there.
const absent = -999

type series = map[string]float64

// story is a change to the healthy world, and all the findings that it gives.
type story struct {
	name     string
	change   func(*world)
	findings []string
	// links, if not nil, are all the consequences, each as "problem node < root node".
	links  []string
	series series
	// says and omits are looked for in the evidence and the fixes.
	says, omits []string
	// unchecked is a collector and perhaps a node, among those reported.
	// checked is one that must not be.
	unchecked, checked string
	// logs are the nodes of which a log is asked for. With no finding, or unless it is nil, there are no others.
	logs []string
}

func tell(t *testing.T, stories []story) {
	for _, s := range stories {
		t.Run(s.name, func(t *testing.T) {
			w := healthyWorld()
			s.change(w)
			got := w.judge(t)
			if want := slices.Sorted(slices.Values(s.findings)); !slices.Equal(slices.Sorted(slices.Values(got.findings)), want) {
				t.Errorf("findings:\n  %s\nwant:\n  %s", strings.Join(got.findings, "\n  "), strings.Join(want, "\n  "))
			}
			if want := slices.Sorted(slices.Values(s.links)); s.links != nil && !slices.Equal(slices.Sorted(slices.Values(got.links)), want) {
				t.Errorf("links:\n  %s\nwant:\n  %s", strings.Join(got.links, "\n  "), strings.Join(want, "\n  "))
			}
			for name, want := range s.series {
				value, present := got.series[name]
				if !present {
					value = absent
				}
				if value != want {
					t.Errorf("%s is %v, want %v", name, value, want)
				}
			}
			for _, text := range s.says {
				if !strings.Contains(got.text, text) {
					t.Errorf("nothing says %q:\n%s", text, got.text)
				}
			}
			for _, text := range s.omits {
				if strings.Contains(got.text, text) {
					t.Errorf("something says %q:\n%s", text, got.text)
				}
			}
			if s.unchecked != "" && !slices.Contains(got.unchecked, s.unchecked) {
				t.Errorf("unchecked: %q, want among them %q", got.unchecked, s.unchecked)
			}
			if slices.Contains(got.unchecked, s.checked) {
				t.Errorf("%q is unchecked", s.checked)
			}
			if logs := slices.Compact(got.logs); !slices.Equal(logs, s.logs) && (s.logs != nil || s.findings == nil) {
				t.Errorf("asked for the logs of %q, want %q", logs, s.logs)
			}
		})
	}
}
