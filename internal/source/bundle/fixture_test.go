package bundle_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/monitor"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle"
)

// taken is long ago, so that nothing passes by the local clock.
var taken = time.Date(2024, 3, 9, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return taken.Add(-d) }

const day = 24 * time.Hour

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type file struct{ name, text string }

// files are in the order of an archive, where a name may repeat.
type files []file

func (fs files) without(parts ...string) files {
	return slices.DeleteFunc(slices.Clone(fs), func(f file) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(f.name, part) })
	})
}

func (fs files) renamed(oldNew ...string) files {
	renamed := slices.Clone(fs)
	for i, f := range fs {
		renamed[i].name = strings.NewReplacer(oldNew...).Replace(f.name)
	}
	return renamed
}

func (fs files) under(folder string) files {
	moved := slices.Clone(fs)
	for i := range moved {
		moved[i].name = folder + moved[i].name
	}
	return moved
}

func (fs files) zip() string {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for _, f := range fs {
		must(io.WriteString(must(w.Create(f.name)), f.text))
	}
	must(0, w.Close())
	return data.String()
}

func (fs files) tarGz() string {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, f := range fs {
		must(0, w.WriteHeader(&tar.Header{Name: f.name, Size: int64(len(f.text)), Mode: 0o600}))
		must(io.WriteString(w, f.text))
	}
	must(0, w.Close())
	return gzipped(data.String())
}

func gzipped(text string) string {
	var data bytes.Buffer
	w := gzip.NewWriter(&data)
	must(io.WriteString(w, text))
	must(0, w.Close())
	return data.String()
}

func (fs files) unpacked(t testing.TB) string {
	dir := t.TempDir()
	for _, f := range fs {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(dir, f.name)), 0o700))
		must(0, os.WriteFile(filepath.Join(dir, f.name), []byte(f.text), 0o600))
	}
	return dir
}

func saved(t testing.TB, name, data string) string {
	return filepath.Join(files{{name, data}}.unpacked(t), name)
}

// outcome is what an input comes to.
type outcome struct {
	*check.Report
	damage []error
	// texts are the names of the files that were passed on as text.
	texts []string
}

func judge(t testing.TB, path string) outcome {
	t.Helper()
	o := outcome{Report: &check.Report{}}
	in, err := bundle.Open(path, bundle.Options{Text: func(name string, _ io.Reader) error {
		o.texts = append(o.texts, filepath.Base(name))
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	if o.damage = in.Damage; len(in.Snapshots) > 1 {
		t.Fatalf("got %d clusters", len(in.Snapshots))
	}
	for _, snapshot := range in.Snapshots {
		o.Report = monitor.JudgeSaved(snapshot, collector.Checks, config.Default())
	}
	for _, entry := range o.Unchecked {
		if !entry.Skipped {
			t.Errorf("unchecked: %+v", entry)
		}
	}
	return o
}

// want takes each finding as "problem cause node subject", with "> " before a consequence.
func (o outcome) want(t testing.TB, findings ...string) {
	t.Helper()
	var got []string
	for _, f := range o.Findings {
		text := strings.Join(strings.Fields(fmt.Sprint(f.Problem, " ", f.Cause, " ", f.Node, " ", f.Subject)), " ")
		if f.CausedBy != "" {
			text = "> " + text
		}
		got = append(got, text)
	}
	if !slices.Equal(got, findings) {
		t.Errorf("got %q, want %q", got, findings)
	}
}

func (o outcome) skips(node, words string) bool {
	for _, entry := range o.Unchecked {
		if entry.Node == node && strings.Contains(entry.Reason, words) {
			return true
		}
	}
	return false
}

// cluster is a healthy Talos cluster, which a test breaks and then takes a bundle of.
type cluster struct {
	machines []*machine
	// extraPods are beside the mirrors.
	extraPods []*corev1.Pod
}

type machine struct {
	name, address string
	controlPlane  bool
	node          *corev1.Node
	// pods are its static pods, as their mirrors.
	pods     map[string]*corev1.Pod
	noMirror string
	// unmet is a condition for its readiness, and used the percentage of /var.
	unmet    string
	used     float64
	services map[string]string
	// logs are by their name in the folder.
	logs map[string]string
}

const joinSecret, privateKey = "zk4w0q9m2v7c1x8d", "MC4CAQAwBQYDK2VwBCIEIHRlc3Qtb25seS1ub3QtYS1yZWFsLWtleQ"

func newCluster(controlPlanes, workers int) *cluster {
	c := &cluster{}
	for i := range controlPlanes + workers {
		m := &machine{
			name: fmt.Sprint("w", i+1-controlPlanes), address: fmt.Sprint("192.0.2.", i+1), controlPlane: i < controlPlanes,
			pods: map[string]*corev1.Pod{}, services: map[string]string{}, logs: map[string]string{"dmesg.log": "", "controller-runtime.log": ""},
		}
		services := []string{"apid", "containerd", "cri", "kubelet", "machined"}
		if m.controlPlane {
			m.name, services = fmt.Sprint("cp", i+1), append(services, "etcd", "trustd")
			for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
				m.pods[name] = mirrorPod(name, m.name)
				m.logs["kubernetes-logs/kube-system/"+name+"-"+m.name+".log"] = containerLine(ago(day), "I0308 12:00:00.000000       1 server.go:1] Serving")
			}
		}
		for _, id := range services {
			m.setService(id, "Running", "OK", "[Running]: Health check successful (23h59m50s ago)", "[Starting]: Starting service (24h0m0s ago)")
			m.logs["service-logs/"+id+".log"] = ""
		}
		m.node = kubeNode(m.name, m.address, "Talos (v1.13.2)", m.controlPlane)
		c.machines = append(c.machines, m)
	}
	return c
}

func (c *cluster) get(name string) *machine {
	return c.machines[slices.IndexFunc(c.machines, func(m *machine) bool { return m.name == name })]
}

func kubeNode(name, address, osImage string, controlPlane bool) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(ago(day)), Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}},
			NodeInfo:  corev1.NodeSystemInfo{OSImage: osImage, KubeletVersion: "v1.34.1"},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.NewTime(taken), LastTransitionTime: metav1.NewTime(ago(day)),
			}},
		},
	}
	if controlPlane {
		node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	return node
}

func runningPod(name, container, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name, UID: types.UID(name)},
		Spec:       corev1.PodSpec{NodeName: node, HostNetwork: true, Containers: []corev1.Container{{Name: container, Image: "registry.example/" + container}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: "192.0.2.200",
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(ago(day))}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: container, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
		},
	}
}

func mirrorPod(name, node string) *corev1.Pod {
	pod := runningPod(name+"-"+node, name, node)
	pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: name + node}
	pod.Labels = map[string]string{"tier": "control-plane", "component": name, "k8s-app": name}
	return pod
}

func agentPod(app, node string) *corev1.Pod {
	pod := runningPod(app+"-"+node, app, node)
	pod.Labels, pod.OwnerReferences = map[string]string{"k8s-app": app}, []metav1.OwnerReference{{Kind: "DaemonSet", Name: app, Controller: new(true)}}
	return pod
}

func crash(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Conditions[0].Status, pod.Status.Conditions[0].LastTransitionTime = corev1.ConditionFalse, metav1.NewTime(ago(10*time.Minute))
	pod.Status.ContainerStatuses[0] = corev1.ContainerStatus{
		Name: pod.Spec.Containers[0].Name, RestartCount: 6,
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.NewTime(ago(time.Minute))}},
	}
	return pod
}

func containerLine(at time.Time, text string) string {
	return at.Format(time.RFC3339Nano) + " stderr F " + text + "\n"
}

func (m *machine) setService(id, state, health string, events ...string) {
	m.services[id] = fmt.Sprintf("ID       %s\nSTATE    %s\nHEALTH   %s\nEVENTS   %s\n", id, state, health, strings.Join(events, "\n         "))
}

func (m *machine) logKubelet(at time.Time, message, namespace, pod, err string) {
	m.logs["service-logs/kubelet.log"] += fmt.Sprintf(`{"ts":%d.5,"msg":%q,"pod":{"name":%q,"namespace":%q},"err":%q}`+"\n", at.UnixMilli(), message, pod, namespace, err)
}

func (m *machine) logEtcd(at time.Time, message, fields string) {
	m.logs["service-logs/etcd.log"] += fmt.Sprintf(`{"level":"warn","ts":%q,"msg":%q,%s}`+"\n", at.Format(time.RFC3339Nano), message, fields)
}

func (c *cluster) bundle() files {
	var (
		nodes      corev1.NodeList
		pods       corev1.PodList
		folders    files
		apiServers []string
	)
	for _, m := range c.machines {
		if m.controlPlane && m.node.Status.Conditions[0].Status == corev1.ConditionTrue {
			apiServers = append(apiServers, m.address)
		}
	}
	for _, m := range c.machines {
		nodes.Items = append(nodes.Items, *m.node)
		for name, pod := range m.pods {
			if name != m.noMirror {
				pods.Items = append(pods.Items, *pod)
			}
		}
		folders = append(folders, m.folder(apiServers).under(m.address+"/")...)
	}
	for _, pod := range c.extraPods {
		pods.Items = append(pods.Items, *pod)
	}
	return append(files{
		{"kubernetesResources/nodes.yaml", string(must(yaml.Marshal(nodes)))}, {"kubernetesResources/systemPods.yaml", string(must(yaml.Marshal(pods)))},
	}, folders...)
}

func (m *machine) folder(apiServers []string) files {
	type resources = map[string]any
	var (
		definitions string
		role        = "worker"
		fs          = files{
			{"dependencies.dot", "digraph {}\n"},
			{"summary", "Client:\n\tTag:         v1.12.0\nServer:\n\tTag:         v1.13.2\n"},
			{"mounts", fmt.Sprintf("FILESYSTEM   SIZE(GB)   USED(GB)   AVAILABLE(GB)   PERCENT USED   MOUNTED ON\n/dev/sda4    100.00   %.2f   %.2f   %.2[1]f%%   /var\n", m.used, 100-m.used)},
			{"processes", "PID   STATE   THREADS   CPU-TIME   VIRTMEM   RESMEM   COMMAND\n" +
				"  9   S          12        1.50     11 GB    90 MB   /usr/local/bin/etcd --key-file=/system/secrets/etcd/server.key --quota-backend-bytes=33554432\n"},
		}
		pods, statuses = resources{}, resources{}
	)
	add := func(namespace, kind string, byID resources) {
		definitions += fmt.Sprintf("metadata:\n    id: %s.talos.dev\nspec:\n    defaultNamespace: %s\n---\n", kind, namespace)
		var documents []string
		for id, spec := range byID {
			text := " " + fmt.Sprint(spec)
			if _, isScalar := spec.(string); !isScalar {
				text = strings.ReplaceAll("\n"+strings.TrimSpace(string(must(yaml.Marshal(spec)))), "\n", "\n    ")
			}
			at := ago(day).Format(time.RFC3339)
			documents = append(documents, fmt.Sprintf("metadata:\n    namespace: %s\n    id: %s\n    created: %s\n    updated: %s\nspec:%s\n", namespace, id, at, at, text))
		}
		if len(documents) > 0 {
			fs = append(fs, file{"resources/" + kind + ".talos.dev.yaml", strings.Join(documents, "---\n")})
		}
	}
	for name, mirror := range m.pods {
		pods[name] = corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name}, Spec: mirror.Spec}
		statuses["kube-system/"+mirror.Name] = mirror.Status
	}
	if m.controlPlane {
		role = "controlplane"
		add("controlplane", "endpoints.kubernetes", resources{"kube-apiserver": resources{"addresses": apiServers}})
		add("controlplane", "manifests.kubernetes", resources{"00-token": []any{resources{"kind": "Secret", "stringData": resources{"token-secret": joinSecret}}}})
		add("controlplane", "manifeststatuses.kubernetes", resources{"manifests": resources{"manifestsApplied": []string{"00-token"}}})
	}
	status := resources{"ready": true}
	if m.unmet != "" {
		status = resources{"unmetConditions": []resources{{"name": m.unmet, "reason": "not ready"}}}
	}
	add("cluster", "infos.cluster", resources{"current": resources{"clusterName": "attic"}})
	add("config", "machineconfigs.config", resources{"v1alpha1": "<REDACTED>"})
	add("config", "machinetypes.config", resources{"machine-type": role})
	add("k8s", "nodenames.kubernetes", resources{"nodename": resources{"nodename": m.name}})
	add("k8s", "staticpods.kubernetes", pods)
	add("k8s", "staticpodstatuses.kubernetes", statuses)
	add("network", "nodeaddresses.net", resources{"routed-no-k8s": resources{"addresses": []string{m.address + "/24"}}})
	add("perf", "memorystats.perf", resources{"latest": resources{"total": 8 << 20}})
	add("runtime", "diagnostics.runtime", nil)
	add("runtime", "environments.runtime", resources{"machined": resources{"variables": []string{"USERDATA=" + privateKey}}})
	add("runtime", "machinestatuses.runtime", resources{"machine": resources{"stage": "running", "status": status}})
	add("runtime", "timestatuses.v1alpha1", resources{"node": resources{"synced": true}})
	fs = append(fs, file{"resources/resourcedefinitions.meta.cosi.dev.yaml", definitions})

	for name, text := range m.logs {
		if name == "service-logs/machined.log" {
			text += taken.Format("2006/01/02 15:04:05.000000") + " machined OK [/machine.MachineService/Logs]\n"
		}
		fs = append(fs, file{name, text})
	}
	for id, text := range m.services {
		fs = append(fs, file{"service-logs/" + id + ".state", text})
	}
	return fs
}
