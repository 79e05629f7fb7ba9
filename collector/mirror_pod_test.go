package collector

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func (w *world) deleteMirror(node, name string) {
	w.kube.MirrorPods.Data = slices.DeleteFunc(w.kube.MirrorPods.Data, func(pod *state.MirrorPod) bool { return pod.Node == node && pod.StaticPod == name })
}

func (w *world) addLimitRange() *corev1.LimitRange {
	limitRange := &corev1.LimitRange{ObjectMeta: systemObject("small"), Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
		Type: corev1.LimitTypeContainer, Default: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("300Mi")},
	}}}}
	w.kube.Policies.Data.LimitRanges = append(w.kube.Policies.Data.LimitRanges, limitRange)
	return limitRange
}

func (w *world) logRefusal(message string) {
	w.logKubelet("cp1", now, "Failed creating a mirror pod", "kube-system/kube-apiserver-cp1", message)
}

func (w *world) addInvalidPod(rejected time.Time) {
	n := w.machine("cp1")
	n.StaticPods.Data = append(n.StaticPods.Data, state.StaticPod{Namespace: "default", Name: "typo", Pod: &corev1.Pod{}, Containers: state.NoSandbox, Updated: ago(time.Hour)})
	w.logKubelet("cp1", rejected, "Failed to read pods from URL", "", "invalid pod: bad name")
}

func TestMissingMirrors(t *testing.T) {
	const culprit = " kube-apiserver LimitRange/kube-system/small"
	atRisk := []string{"warning mirror_pod_at_risk limit_range cp2" + culprit, "warning mirror_pod_at_risk limit_range cp3" + culprit}
	sprung := append([]string{"warning mirror_pod_missing limit_range cp1" + culprit}, atRisk...)
	spring := func(w *world) { w.addLimitRange(); w.deleteMirror("cp1", state.KubeAPIServer) }
	unknown := []string{"warning mirror_pod_missing unknown cp1 kube-apiserver"}
	cp1 := []string{"cp1"}

	tell(t, []story{{
		name:     "a LimitRange lies in wait",
		change:   func(w *world) { w.addLimitRange() },
		findings: append([]string{"warning mirror_pod_at_risk limit_range cp1" + culprit}, atRisk...),
		series:   series{"mirror_pod_at_risk{cp1,kube-system,kube-apiserver}": 1, "mirror_pod_at_risk{cp1,kube-system,kube-scheduler}": 0, "mirror_pod_mismatch{cp1,kube-system,kube-apiserver}": 0},
		says:     []string{"kubectl -n kube-system delete limitrange small"},
	}, {
		name: "the log gives the cause, and the prediction the culprit",
		change: func(w *world) {
			spring(w)
			w.logRefusal(`pods "kube-apiserver-cp1" is forbidden: maximum memory usage per Container is 256Mi, but limit is 1Gi`)
		},
		findings: sprung, logs: cp1,
		series: series{"mirror_pod_mismatch{cp1,kube-system,kube-apiserver}": 1, "check_passing{control_plane_ready}": 0, "check_passing{static_pods_running}": 1},
		says:   []string{`kubelet: pods "kube-apiserver-cp1" is forbidden: maximum memory usage`, "although Talos shows it running"},
	}, {
		name:     "without Talos, its default requests are judged",
		change:   func(w *world) { spring(w); w.talos = nil },
		findings: sprung,
	}, {
		name:     "start-up noise in the log yields to a sure refusal",
		change:   func(w *world) { spring(w); w.logRefusal(`pods "kube-apiserver-cp1" already exists`) },
		findings: sprung, logs: cp1,
	}, {
		name:     "a log that says otherwise wins",
		change:   func(w *world) { spring(w); w.logRefusal("Unauthorized") },
		findings: append([]string{"warning mirror_pod_missing kubelet_unauthorized cp1 kube-apiserver"}, atRisk...), logs: cp1,
		says: []string{"suspect: LimitRange/kube-system/small"},
	}, {
		name: "a culprit of Flux's is changed there",
		change: func(w *world) {
			w.addLimitRange().Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "base", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
			w.deleteMirror("cp1", state.KubeAPIServer)
		},
		findings: sprung, logs: cp1,
		says: []string{"managed by Flux Kustomization flux-system/base", "The kubelet on cp1"}, omits: []string{"delete limitrange"},
	}, {
		name: "a policy webhook is only a suspect",
		change: func(w *world) {
			w.addWebhook(state.BackendReady, true, "pods")
			w.deleteMirror("cp1", state.KubeAPIServer)
		},
		findings: unknown, logs: cp1, says: []string{"suspect: ValidatingWebhookConfiguration/policy"},
	}, {
		name: "until the log names it",
		change: func(w *world) {
			w.addWebhook(state.BackendReady, true, "pods")
			w.deleteMirror("cp1", state.KubeAPIServer)
			w.logRefusal(`admission webhook "check.example.com" denied the request`)
		},
		findings: []string{"warning mirror_pod_missing admission_webhook cp1 kube-apiserver ValidatingWebhookConfiguration/policy"}, logs: cp1,
	}, {
		name:     "kubeadm's control plane is expected to have three",
		change:   func(w *world) { w.becomeKubeadm(); w.deleteMirror("cp1", state.KubeAPIServer) },
		findings: unknown, says: []string{"ssh 192.0.2.1"}, omits: []string{"talosctl"},
	}, {
		name: "the configuration expects more",
		change: func(w *world) {
			w.talos = nil
			w.config.Expect.StaticPods = []config.StaticPod{{Namespace: "edge", Name: "proxy", Nodes: config.Workers}}
		},
		findings: []string{"warning mirror_pod_missing unknown w1 proxy", "warning mirror_pod_missing unknown w2 proxy"},
	}, {
		name: "a node whose kubelet is silent is unchecked",
		change: func(w *world) {
			w.talos, w.node("cp1").Ready = nil, corev1.ConditionUnknown
			w.deleteMirror("cp1", state.KubeAPIServer)
		},
		findings: []string{"warning node_not_ready kubelet_silent cp1 kubelet"}, unchecked: "mirror_pod cp1",
		series: series{"mirror_pod_mismatch{cp1,kube-system,kube-apiserver}": absent},
	}})
}

func TestStaticPodsAndTheirMirrors(t *testing.T) {
	cp1 := []string{"cp1"}
	bump := func(w *world) { w.machine("cp1").StaticPods.Data[2].Pod.Annotations["talos.dev/config-version"] = "2" }
	tell(t, []story{{
		name: "stale", change: bump, logs: cp1,
		findings: []string{"warning mirror_pod_stale unknown cp1 kube-scheduler"},
		series:   series{"mirror_pod_mismatch{cp1,kube-system,kube-scheduler}": 1},
	}, {
		name:     "orphaned, on a worker",
		change:   func(w *world) { w.addMirror("w1", "gone", &corev1.Pod{}) },
		findings: []string{"warning mirror_pod_orphaned unknown w1 gone"}, logs: []string{"w1"},
		series: series{"mirror_pod_orphaned{w1,kube-system,gone}": 1, "mirror_pod_mismatch{w1,kube-system,gone}": absent},
	}, {
		name: "a pod from the manifests folder is no orphan",
		change: func(w *world) {
			pod := &corev1.Pod{}
			pod.Annotations = map[string]string{"kubernetes.io/config.source": "file"}
			w.addMirror("w1", "file", pod)
		},
		series: series{"mirror_pod_mismatch{w1,kube-system,file}": 0},
	}, {
		name:   "one invalid pod holds up a valid change",
		change: func(w *world) { w.addInvalidPod(ago(time.Minute)); bump(w) },
		findings: []string{
			"warning static_pod_not_running static_pod_invalid cp1 typo", "warning mirror_pod_stale static_pod_invalid cp1 kube-scheduler",
		}, logs: cp1, says: []string{"Do not reboot cp1"},
	}, {
		name:     "the rejection of an earlier list is no evidence",
		change:   func(w *world) { w.addInvalidPod(ago(2 * time.Hour)) },
		findings: []string{"warning static_pod_not_running unknown cp1 typo"}, logs: cp1,
	}, {
		name: "a crash loop, between back-offs",
		change: func(w *world) {
			w.machine("cp2").StaticPods.Data[2].Status = &state.PodHealth{Phase: corev1.PodRunning, Restarts: 4, LastExitCode: 1}
		},
		findings: []string{"warning static_pod_not_running crash_loop cp2 kube-scheduler"},
		series:   series{"static_pod_running{cp2,kube-system,kube-scheduler}": 0, "node_check_failing{static_pods_running,cp2}": 1},
	}, {
		name: "no status is not not running",
		change: func(w *world) {
			w.kube = nil
			for i := range w.machine("cp2").StaticPods.Data {
				pod := &w.machine("cp2").StaticPods.Data[i]
				pod.Status, pod.Containers = nil, state.ContainersRunning
			}
		},
		series: series{"static_pod_running{cp2,kube-system,kube-scheduler}": 1},
	}, {
		name:     "none rendered although etcd is healthy",
		change:   func(w *world) { w.kube, w.machine("cp2").StaticPods.Data = nil, nil },
		findings: []string{"warning static_pod_not_running not_rendered cp2 kube-apiserver"},
		series:   series{"check_passing{static_pods_running}": 0},
	}, {
		name:     "none rendered because etcd is down",
		change:   func(w *world) { w.stopEtcd("cp2"); w.machine("cp2").StaticPods.Data = nil },
		findings: []string{"warning etcd_member_unhealthy not_running cp2 0000000000000002"},
	}, {
		name: "a worker's pod that has run to completion, whose sandbox Talos no longer lists",
		change: func(w *world) {
			pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyOnFailure}}
			w.machine("w1").StaticPods.Data = []state.StaticPod{{Namespace: "kube-system", Name: "setup", Pod: pod, Containers: state.NoSandbox}}
			w.addMirror("w1", "setup", pod)
			w.kube.MirrorPods.Data[9].Health = state.PodHealth{Phase: corev1.PodSucceeded, Since: longAgo}
		},
		series: series{"static_pod_running{w1,kube-system,setup}": 1},
	}})
}
