package collector

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const kubeadmQuota = 2 << 30

func (w *world) sizeKubeadmEtcd(size int64) *state.APIServerMetrics {
	w.becomeKubeadm()
	w.addMirror("cp1", "etcd", &corev1.Pod{ObjectMeta: systemObject("etcd-cp1")})
	w.kube.MirrorPods.Data[len(w.kube.MirrorPods.Data)-1].EtcdQuotaBytes = kubeadmQuota
	server := w.kube.APIServerCounts.Data[0]
	server.EtcdSizeBytes, server.EtcdWrites = size, state.Activity{Recent: 1000}
	return server
}

func TestKubeadmEtcdAlerts(t *testing.T) {
	sized := func(size int64) []change { return []change{always(func(s *scene) { s.sizeKubeadmEtcd(size) })} }
	tellAlerts(t, []alertStory{
		{name: "full", lasts: 3 * minute, changes: sized(kubeadmQuota), fires: []firing{after(minute, "KubeadmEtcdFull")}, says: "Next: kubectl"},
		{name: "nearly full", lasts: 11 * minute, changes: sized(kubeadmQuota - 100<<20), fires: []firing{after(10*minute, "KubeadmEtcdSpaceLow")}},
	})
}

func TestKubeadmEtcd(t *testing.T) {
	const quota = kubeadmQuota
	sized := func(size int64, change func(*state.APIServerMetrics)) func(*world) {
		return func(w *world) { change(w.sizeKubeadmEtcd(size)) }
	}
	writing := func(*state.APIServerMetrics) {}
	refusing := func(s *state.APIServerMetrics) {
		s.FailedEtcdWrites = state.Activity{Total: 900, Recent: 900, Intervals: 2}
	}
	oneLook := func(s *state.APIServerMetrics) { s.Compared, s.FailedEtcdWrites.Total = false, 40 }
	full, low := []string{"critical etcd_alarm etcd_no_space cp1 etcd"}, []string{"warning etcd_space_low unknown cp1 etcd"}
	tell(t, []story{
		{name: "roomy", change: sized(quota/2, writing), series: series{"apiserver_etcd_quota_bytes{cp1,192.0.2.1:6443}": quota}},
		{name: "too slow to say", change: sized(0, writing), unchecked: "apiserver cp1"},
		{name: "roomy, with writes that fail for another reason", change: sized(quota/2, refusing)},
		{name: "nearly full", change: sized(quota-100<<20, writing), findings: low, says: []string{"defrag --cluster"}, omits: []string{"talosctl", "disarm"}},
		{name: "nearly full, and a client hung up", change: sized(quota-100<<20, func(s *state.APIServerMetrics) { s.FailedEtcdWrites = once }), findings: low},
		{name: "nearly full, with old failures", change: sized(quota-100<<20, oneLook), findings: low},
		{name: "nearly full, and another member is", change: sized(quota-100<<20, refusing), findings: full},
		{name: "one write short, at one look", change: sized(quota-4096, oneLook), findings: full},
		{
			name: "over the quota", change: sized(quota+4096, writing), findings: full,
			says: []string{"exec etcd-cp1 --", "compact --physical", "defrag --cluster", "alarm disarm"}, omits: []string{"talosctl"},
		},
		{
			name: "behind a load balancer", change: sized(quota, func(s *state.APIServerMetrics) { s.Node = "" }),
			findings: []string{"critical etcd_alarm etcd_no_space etcd"}, says: []string{"exec etcd-cp1 --"},
		},
		{name: "an external etcd, whose quota is not known", change: func(w *world) {
			w.becomeKubeadm()
			w.kube.APIServerCounts.Data[0].EtcdSizeBytes = 2 * quota
		}},
	})
}
