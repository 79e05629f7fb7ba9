package bundle_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// dump is of a kubeadm cluster whose scheduler crashes, whose controller manager
// has no mirror, and whose worker has a pod with no sandbox and no kube-proxy.
func dump(format string, etcdLog ...string) files {
	list := func(name, kind string, items ...any) file {
		value := struct {
			metav1.TypeMeta
			Items []any `json:"items"`
		}{metav1.TypeMeta{Kind: kind + "List", APIVersion: "v1"}, append([]any{}, items...)}
		if format == "yaml" {
			return file{name + ".yaml", string(must(yaml.Marshal(value))) + "---\n"}
		}
		return file{name + ".json", string(must(json.MarshalIndent(value, "", "    "))) + "\n"}
	}
	logs := func(pod *corev1.Pod, text string) file {
		of := fmt.Sprintf("logs for container %s of pod %s/%s ====\n", pod.Spec.Containers[0].Name, pod.Namespace, pod.Name)
		return file{pod.Namespace + "/" + pod.Name + "/logs.txt", "==== START " + of + text + "==== END " + of}
	}

	server, scheduler, proxy := mirrorPod("kube-apiserver", "cp1"), crash(mirrorPod("kube-scheduler", "cp1")), agentPod("kube-proxy", "cp1")
	delete(server.Labels, "k8s-app")
	etcd := mirrorPod("etcd", "cp1")
	stuck := runningPod("cart-0", "cart", "w1")
	stuck.Namespace, stuck.Spec.HostNetwork = "shop", false
	stuck.Status = corev1.PodStatus{Phase: corev1.PodPending, StartTime: new(metav1.NewTime(ago(time.Hour)))}
	event := corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: "shop", Name: "cart-0.1"},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: stuck.Name, UID: stuck.UID},
		Reason:         "FailedCreatePodSandBox", Message: noSubnet, Source: corev1.EventSource{Host: "w1"}, LastTimestamp: metav1.NewTime(ago(time.Minute)),
	}
	proxies := appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kube-proxy"},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: proxy.Labels}, Template: corev1.PodTemplateSpec{ObjectMeta: proxy.ObjectMeta, Spec: proxy.Spec}},
		Status:     appsv1.DaemonSetStatus{DesiredNumberScheduled: 2},
	}
	return files{
		list("nodes", "Node", kubeNode("cp1", "192.0.2.1", "Debian", true), kubeNode("w1", "192.0.2.2", "Debian", false)),
		list("kube-system/replication-controllers", "ReplicationController"),
		list("kube-system/services", "Service", corev1.Service{}),
		list("kube-system/daemonsets", "DaemonSet", proxies),
		list("kube-system/pods", "Pod", server, scheduler, proxy, etcd),
		logs(etcd, strings.Join(etcdLog, "\n")),
		// A log can look like a list, be long, and lack its last newline.
		logs(server, "items:\n- status: {nodeInfo: {}}\n\"items\": [\n{\n"+strings.Repeat("x", 100_000)),
		logs(scheduler, "Error: unknown flag: --turbo\n"),
		list("shop/events", "Event", event),
		list("shop/pods", "Pod", stuck),
	}
}

func (fs files) stream() (text string) {
	for _, f := range fs {
		text += f.text
	}
	return text
}

var ofDump = []string{
	"static_pod_not_running bad_flag cp1 kube-scheduler", "mirror_pod_missing unknown cp1 kube-controller-manager",
	"sandbox_failing flannel_subnet_env_missing w1", "addon_not_ready pod_absent kube-proxy",
}

func TestDumps(t *testing.T) {
	for _, format := range []string{"json", "yaml"} {
		fs := dump(format)
		windows := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(fs.stream(), "\n", "\r\n")))
		for name, path := range map[string]string{
			"a folder": fs.unpacked(t), "a tar": saved(t, "a.tgz", fs.under("dump/").tarGz()),
			"a stream": saved(t, "a", fs.stream()), "compressed": saved(t, "a.gz", gzipped(fs.stream())), "from PowerShell": saved(t, "a", windows),
			"with its command":       saved(t, "a", "$ kubectl cluster-info dump\n"+fs.stream()),
			"with a namespace twice": saved(t, "a", fs.stream()+fs[1:].stream()),
		} {
			t.Run(format+" "+name, func(t *testing.T) {
				o := judge(t, path)
				if o.want(t, ofDump...); len(o.damage)+len(o.texts) > 0 || !o.Time.Equal(taken) {
					t.Errorf("damage: %v; read as text: %v; as of %s", o.damage, o.texts, o.Time)
				}
			})
		}
	}
}

func TestADumpThatIsCutOffMissesNoPod(t *testing.T) {
	for _, format := range []string{"json", "yaml"} {
		text := dump(format).stream()
		o := judge(t, saved(t, "a", text[:strings.Index(text, "kube-scheduler-cp1")]))
		if o.want(t); len(o.damage) != 1 {
			t.Errorf("%s: %v", format, o.damage)
		}
	}
}

func TestAFullEtcdShowsInItsLog(t *testing.T) {
	refused := func(at time.Time) string {
		return `{"level":"warn","ts":"` + at.Format(time.RFC3339Nano) + `","msg":"failed to apply request","error":"etcdserver: no space"}`
	}
	judge(t, dump("json", refused(taken.Add(time.Hour))).unpacked(t)).want(t, append([]string{"etcd_alarm etcd_no_space etcd"}, ofDump...)...)
	judge(t, dump("json", refused(ago(10*time.Second))).unpacked(t)).want(t, ofDump...)
}

func TestADumpThatHasLostItsIndentationIsNoAllClear(t *testing.T) {
	o := judge(t, saved(t, "a", strings.Join(strings.Fields(dump("json")[0].text), "")))
	if len(o.texts) > 0 || !strings.Contains(fmt.Sprint(o.damage), "as kubectl prints it") {
		t.Errorf("damage: %v; read as text: %v", o.damage, o.texts)
	}
}
