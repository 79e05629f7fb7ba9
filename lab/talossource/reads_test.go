package talossource

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

const planted = "planted-4f9d2c"

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: name, Image: "example.invalid/" + name, Args: []string{planted}, Env: []corev1.EnvVar{{Name: "A", Value: planted}},
		}}},
	}
}

func TestAHealthyClusterIsReadInFull(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	s := l.start(l.kubernetes())
	wantSummary(t, s, allUp)
	if s.FreshAt.IsZero() || !s.CredentialIssued.Before(s.CredentialExpiry) || s.ClusterEndpoint != "127.0.0.1:6443" {
		t.Errorf("got %+v", s)
	}
	for _, n := range s.Nodes {
		must(t, errors.Join(n.Services.Err(), n.Machine.Err(), n.Version.Err(), n.TimeSynced.Err(), n.Diagnostics.Err(),
			n.MemoryBytes.Err(), n.Disk.Err(), n.StaticPods.Err(), n.Controllers.Err()))
		if m := n.Machine.Data; m.Stage != "running" || !m.Ready || m.Booted.IsZero() || !n.TimeSynced.Data ||
			n.Version.Data != (state.Version{Tag: "v1.12.6"}) || n.MemoryBytes.Data != 8<<30 || n.Disk.Data != (state.Disk{Bytes: 40 << 30}) ||
			slices.ContainsFunc(n.Services.Data, func(s state.Service) bool { return s.Unhealthy || s.State != "Running" }) {
			t.Errorf("got %+v", n)
		}
	}

	cp1 := find(s, "cp1")
	must(t, cp1.Bootstrap.Err())
	if pods := cp1.StaticPods.Data; len(pods) != 3 || !pods[0].Status.Ready || pods[0].Name != "kube-apiserver" ||
		pods[0].Pod.Annotations["talos.dev/config-version"] == "" || pods[0].Pod.Spec.Containers[0].Resources.Requests.Memory().String() != "512Mi" {
		t.Errorf("got static pods %+v", pods)
	}
	if security := cp1.Bootstrap.Data.PodSecurity; security.Enforce != "baseline" || !slices.Equal(security.ExemptNamespaces, []string{"kube-system"}) {
		t.Errorf("got %+v", security)
	}
	objects := map[state.RBACKey]*state.RBACObject{}
	for _, manifest := range cp1.Bootstrap.Data.Manifests {
		if !manifest.Applied || manifest.Extra {
			t.Errorf("got %+v", manifest)
		}
		for _, object := range manifest.Objects {
			objects[object.RBACKey] = object
		}
	}
	if len(objects) != 13 || objects[state.RBACKey{Kind: "ClusterRoleBinding", Name: "system:talos-nodes"}].Subjects[0].Name != "system:nodes" ||
		len(objects[state.RBACKey{Kind: "ClusterRole", Name: "flannel"}].Rules) == 0 {
		t.Errorf("got %d objects: %v", len(objects), objects)
	}

	registry := prometheus.NewPedanticRegistry()
	must(t, registry.Register(l.Source))
	families, err := registry.Gather()
	must(t, err)
	if len(families) != len(talos.Metrics) || len(families[0].GetMetric()) < 4 || families[1].GetMetric()[0].GetCounter().GetValue() == 0 {
		t.Errorf("got the metrics %v", families)
	}
}

func TestAQuietClusterIsAskedLittle(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.start(l.kubernetes())
	if calls := l.Traffic().Count(standin.Call{Method: "Containers"}) + l.Traffic().Count(standin.Call{Subject: standin.KubeletLog}); calls > 0 {
		t.Errorf("%d needless calls", calls)
	}
	l.ResetTraffic()
	for range 3 {
		l.holds(allUp)
	}
	traffic := l.Traffic()
	for call := range traffic.Calls {
		polls := traffic.Count(standin.Call{Node: call.Node, Method: "ServiceList"})
		if call.Method != "ServiceList" && call.Method != "Version" && call.Subject != standin.KernelLog &&
			call.Subject != runtime.MachineStatusType && !strings.HasPrefix(call.Subject, "Members.") && traffic.Count(call) > 2*(polls/4+1) {
			t.Errorf("%+v was made %d times in %d intervals", call, traffic.Count(call), polls)
		}
	}
}

func TestOnlyWhatIsNeededIsRead(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	wantSummary(t, l.start(l.kubernetes(), func(o *talos.Options) { o.Inputs = nil }), allUp)
	for call := range l.Traffic().Calls {
		for _, needless := range []string{"Logs", "Memory", "Etcd", "Manifest", "StaticPod", "MachineStatus"} {
			if strings.Contains(call.Method+call.Subject, needless) {
				t.Errorf("%+v is not needed", call)
			}
		}
	}
}

func TestFaultsShowOnAHintAndClearWithoutOne(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	requests := l.kubernetes()
	l.start(requests)
	cp1 := l.Node("cp1")
	scheduler := cp1.StaticPods()[2].Pod
	must(t, cp1.SetStaticPodStatus(scheduler.Namespace, scheduler.Name, standin.CrashLoopStatus(scheduler, cp1.Address(), time.Now())))
	cp1.SetDiagnostics(standin.Diagnostic{ID: "kubelet-csr", Message: "not approved", Details: []string{"csr-x"}})
	cp1.SetTimeSynced(false)
	cp1.SetManifest(standin.Manifest{ID: "99-extra"}, false)
	faults := func(n *state.TalosNode) (count int) {
		for _, fault := range []bool{
			!n.StaticPods.Data[2].Status.Ready, len(n.Diagnostics.Data) > 0, !n.TimeSynced.Data,
			slices.ContainsFunc(n.Bootstrap.Data.Manifests, func(m state.Manifest) bool { return m.Extra && !m.Applied }),
		} {
			if fault {
				count++
			}
		}
		return count
	}

	requests.Nodes[0].State++
	l.Request(requests)
	if n := find(l.settle(), "cp1"); faults(n) != 4 || n.StaticPods.Data[2].Status.Waiting != "CrashLoopBackOff" {
		t.Fatalf("got %+v", n)
	}

	must(t, cp1.SetStaticPodStatus(scheduler.Namespace, scheduler.Name, standin.RunningStatus(scheduler, cp1.Address(), time.Now())))
	cp1.SetDiagnostics()
	cp1.SetTimeSynced(true)
	cp1.SetManifestApplied("99-extra", true)
	l.awaitNode("cp1", "recovery", func(n *state.TalosNode) bool { return faults(n) == 0 })
}

func TestServicesAndStageFollowTheNode(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.start(l.kubernetes())
	w1 := l.Node("w1")
	w1.SetService("ext-agent", standin.Service{State: standin.StateRunning})
	w1.SetService("kubelet", standin.Service{State: standin.StateWaiting, Health: standin.Unhealthy, Message: "refused \x1b[31m" + strings.Repeat("x ", 1<<19)})
	w1.SetStage(runtime.MachineStageShuttingDown)

	n := l.awaitNode("w1", "the stage", func(n *state.TalosNode) bool {
		return n.Machine.Data.Stage == "shutting down" && slices.ContainsFunc(n.Services.Data, func(s state.Service) bool { return s.Unhealthy })
	})
	if m := n.Machine.Data; m.Ready || len(m.Unmet) == 0 || m.Unmet[0].Reason == "" || !m.StageSince.After(m.Booted) {
		t.Errorf("got %+v", m)
	}
	for _, s := range n.Services.Data {
		if s.Unhealthy != (s.ID == "kubelet") || s.ID == "ext-agent" && s.Healthy || len(s.HealthMessage) > 1024 || strings.Contains(s.HealthMessage, "\x1b") {
			t.Errorf("got %+v", s)
		}
	}
}

func TestAWorkersStaticPodsComeFromTheRuntime(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	w1 := l.Node("w1")
	crashing, running := newPod("a"), newPod("c")
	w1.SetStaticPod(standin.StaticPod{Pod: crashing, Status: standin.CrashLoopStatus(crashing, w1.Address(), time.Now())})
	w1.SetStaticPod(standin.StaticPod{Pod: newPod("b")})
	w1.SetStaticPod(standin.StaticPod{Pod: running, Status: standin.RunningStatus(running, w1.Address(), time.Now())})

	var got []state.Containers
	for _, pod := range find(l.start(l.kubernetes()), "w1").StaticPods.Data {
		if got = append(got, pod.Containers); pod.Namespace != "default" || pod.Status != nil {
			t.Errorf("got %+v", pod)
		}
	}
	if want := []state.Containers{state.ContainersStopped, state.NoSandbox, state.ContainersRunning}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOldAndContainerNodes(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	must(t, l.Node("cp1").SetVersion("v1.6.8"))
	l.add(standin.NodeConfig{Name: "w3", Addresses: l.addresses(spareHost), Platform: standin.Container})
	s := l.start(l.kubernetes(), func(o *talos.Options) { o.Inputs = state.TalosInputs })

	old, container := find(s, "cp1"), find(s, "w3")
	for _, err := range []error{old.Diagnostics.Err(), old.Etcd.Status.Err(), old.Etcd.Alarms.Err(), container.Disk.Err()} {
		if !errors.Is(err, state.ErrUnavailable) {
			t.Errorf("got %v, want ErrUnsupported", err)
		}
	}
	if disk := old.Disk; disk.Err() != nil || !disk.Data.Filesystem || disk.Data.Bytes == 0 || !container.Version.Data.Container {
		t.Errorf("got %+v and %+v", disk, container.Version)
	}
}

func TestNoSecretIsKept(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	cp1 := l.Node("cp1")
	cp1.SetStaticPod(standin.StaticPod{Pod: newPod("agent")})
	cp1.SetManifest(standin.Manifest{
		ID: "99-https://user:" + planted + "@example.invalid/" + planted + "/cni.yaml?key=" + planted,
		Objects: []*unstructured.Unstructured{{Object: map[string]any{
			"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": "s"}, "stringData": map[string]any{"a": planted},
		}}},
	}, true)
	leak := "fetching https://user:" + planted + "@example.invalid/x with " + l.BootstrapToken()
	cp1.LogControllerFailure(standin.ControllerFailure{Controller: "k8s.ExtraManifestController", Err: leak})
	cp1.LogMirrorPodRefused("default", "agent-cp1", errors.New(leak))
	cp1.SetDiagnostics(standin.Diagnostic{ID: "x", Message: leak, Details: []string{leak}})

	n := find(l.start(l.kubernetes("cp1")), "cp1")
	refusal := n.Logs[refusals].Data
	kept, err := json.Marshal([]any{n.StaticPods, n.Bootstrap, n.Controllers, n.Diagnostics, refusal})
	must(t, err)
	_, tokenSecret, _ := strings.Cut(l.BootstrapToken(), ".")
	if text := string(kept); strings.Contains(text, planted) || strings.Contains(text, tokenSecret) ||
		strings.Count(text, "fetching") != 4 || !strings.Contains(text, `"ID":"99-example.invalid/cni.yaml","Extra":true,"Applied":true`) {
		t.Error(text)
	}
}
