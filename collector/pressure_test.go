package collector

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func (w *world) raise(node string, conditions ...corev1.NodeConditionType) {
	for _, condition := range conditions {
		w.node(node).Conditions = append(w.node(node).Conditions, state.NodeCondition{Type: condition, Message: "the kubelet reports it", Since: ago(time.Minute)})
	}
}

func TestPressure(t *testing.T) {
	tell(t, []story{{
		name:     "disk",
		change:   func(w *world) { w.raise("w1", corev1.NodeDiskPressure) },
		findings: []string{"warning node_under_pressure disk_pressure w1 DiskPressure"},
		series:   series{"node_pressure{w1,DiskPressure}": 1, "node_pressure{w1,MemoryPressure}": absent, "node_ready{w1}": 1},
		says:     []string{"the kubelet reports it", "talosctl -n 192.0.2.4 usage"}, omits: []string{"ssh"},
	}, {
		name:     "memory and process IDs, on kubeadm",
		change:   func(w *world) { w.becomeKubeadm(); w.raise("w1", corev1.NodeMemoryPressure, corev1.NodePIDPressure) },
		findings: []string{"warning node_under_pressure memory_pressure w1 MemoryPressure", "warning node_under_pressure pid_pressure w1 PIDPressure"},
		says:     []string{"ssh 192.0.2.4 ps"}, omits: []string{"talosctl"},
	}, {
		name:   "a condition that is good news",
		change: func(w *world) { w.raise("cp1", "EtcdIsVoter") },
	}, {
		name:     "left over on a dead node",
		change:   func(w *world) { w.raise("w2", corev1.NodeDiskPressure); w.powerOff("w2") },
		findings: []string{"warning apid_down node_down w2 apid"},
	}})
}
