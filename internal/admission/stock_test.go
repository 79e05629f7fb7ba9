package admission

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func TestTalosDefaultMatchesWhatTalosRenders(t *testing.T) {
	// Real Talos's own output is also read, where it is beside the repository.
	recordings, _ := filepath.Glob("../../../shared/talos-recordings/healthy-controlplane.txt")
	for _, path := range append(recordings, "testdata/staticpods.yaml") {
		t.Run(filepath.Base(path), func(t *testing.T) { compareWithTalosDefault(t, path) })
	}
}

func compareWithTalosDefault(t *testing.T, path string) {
	resources, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	pods := regexp.MustCompile(`(?m)^    apiVersion: v1\n    kind: Pod\n(?:    .*\n)+`).FindAll(resources, len(talosRequests))
	if len(pods) != len(talosRequests) {
		t.Fatalf("it has %d static pods", len(pods))
	}
	for _, text := range pods {
		recorded := parse[corev1.Pod](string(text))
		stock := TalosDefault(recorded.Name)
		delete(recorded.Labels, "app.kubernetes.io/version")
		judged := func(p *corev1.Pod) *corev1.Pod {
			kept := pod("")
			kept.Namespace, kept.Labels = p.Namespace, p.Labels
			kept.Spec.HostNetwork, kept.Spec.PriorityClassName = p.Spec.HostNetwork, p.Spec.PriorityClassName
			kept.Spec.Containers = copyResources(p.Spec.Containers)
			return kept
		}
		if diff := cmp.Diff(judged(recorded), judged(stock)); diff != "" {
			t.Errorf("%s (-recorded +default):\n%s", recorded.Name, diff)
		}
	}
}

func TestNoDefaultForOtherPods(t *testing.T) {
	if TalosDefault("etcd") != nil || KubeadmDefault("kube-vip") != nil {
		t.Error("got a default for a pod that the distribution does not ship")
	}
}
