package kube

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestSlimNode(t *testing.T) {
	node := newNode("n")
	node.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	node.Status.NodeInfo.OSImage = "Ubuntu 24.04 LTS"
	node.Status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeExternalIP, Address: "127.0.0.2"}, {Type: corev1.NodeHostName, Address: "n"}, {Type: corev1.NodeInternalIP, Address: "127.0.0.1"},
	}
	node.Spec.Unschedulable = true
	node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, TimeAdded: new(metav1.Unix(100, 0))}}
	got := slimNode(node)
	if !got.ControlPlane || got.TalosVersion != "" || got.Ready != corev1.ConditionUnknown ||
		!slices.Equal(got.Addresses, []string{"127.0.0.1", "127.0.0.2"}) || got.CordonedSince.Unix() != 100 {
		t.Errorf("got %+v", got)
	}
}

func TestNodeFacts(t *testing.T) {
	node := newNode("n")
	node.Status.NodeInfo.SystemUUID = "4C4C4544-0042"
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse},
		{Type: "KernelDeadlock", Status: corev1.ConditionTrue, Reason: "TaskHung"},
	}
	want := []state.NodeCondition{{Type: "KernelDeadlock", Reason: "TaskHung"}}
	if got := slimNode(node); got.Virtual || got.SystemUUID != "4c4c4544-0042" || !slices.Equal(got.Conditions, want) {
		t.Errorf("got %+v", got)
	}
	for _, virtual := range []*corev1.Node{
		{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"type": "virtual-kubelet"}}},
		{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "virtual-kubelet.io/provider"}}}},
		{Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: "v1.19.10-vk-azure-aci-1.6.1"}}},
	} {
		if !slimNode(virtual).Virtual {
			t.Errorf("not taken for virtual: %v", virtual)
		}
	}
}

func TestSlimMetaKeepsOnlyOwners(t *testing.T) {
	want := map[string]string{"meta.helm.sh/release-name": "limits", "argocd.argoproj.io/tracking-id": "base:/LimitRange:shop/limits"}
	annotations := maps.Clone(want)
	annotations[corev1.LastAppliedConfigAnnotation] = "planted"
	got := withSlimMeta(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Annotations: annotations, ManagedFields: make([]metav1.ManagedFieldsEntry, 1)}})
	if !maps.Equal(got.Annotations, want) || got.ManagedFields != nil {
		t.Errorf("got %+v", got.ObjectMeta)
	}
}

func TestSlimServingCSR(t *testing.T) {
	csr := &certificatesv1.CertificateSigningRequest{Spec: certificatesv1.CertificateSigningRequestSpec{Username: "system:node:n"}}
	if got := slimServingCSR(csr); got.Node != "n" || !got.Pending {
		t.Errorf("undecided: got %+v", got)
	}
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateDenied}}
	if got := slimServingCSR(csr); got.Pending {
		t.Errorf("denied: got %+v", got)
	}
	csr.Spec.Username = "someone"
	if got := slimServingCSR(csr); got != nil {
		t.Errorf("not from a node: got %+v", got)
	}
}

func TestLeaseIsNotBlamedForASilentWatch(t *testing.T) {
	now := time.Now()
	held := &lease{renewedAt: now.Add(-22 * time.Second), changes: []time.Time{now.Add(-2 * state.LeaseWindow), now.Add(-time.Minute)}}
	for sinceHeartbeat, want := range map[time.Duration]time.Duration{20 * time.Second: 2 * time.Second, 0: 22 * time.Second} {
		if got := held.view(now.Add(-sinceHeartbeat)); got.Silence != want || got.RecentTransitions != 1 {
			t.Errorf("%s after the last heartbeat: got %+v", sinceHeartbeat, got)
		}
	}
}

func TestSlimDaemonSet(t *testing.T) {
	for _, test := range []struct {
		meta     metav1.ObjectMeta
		packaged bool
	}{
		{metav1.ObjectMeta{Labels: map[string]string{"tier": "node"}}, false},
		{metav1.ObjectMeta{Labels: map[string]string{"app.kubernetes.io/managed-by": "Helm"}}, true},
		{metav1.ObjectMeta{Labels: map[string]string{"kustomize.toolkit.fluxcd.io/name": "cni"}}, true},
		{metav1.ObjectMeta{Annotations: map[string]string{"argocd.argoproj.io/tracking-id": "cni"}}, true},
	} {
		set := &appsv1.DaemonSet{ObjectMeta: test.meta}
		set.Spec.Template.Labels, set.Spec.Template.Spec.ServiceAccountName = map[string]string{"app": "flannel"}, "net"
		if got := slimDaemonSet(set); got.Addon != state.Flannel || got.ServiceAccount != "net" || got.Packaged != test.packaged {
			t.Errorf("%+v: got %+v", test.meta, got)
		}
	}
}

func TestASpeakerHeedsExclusionByItsVersionAndFlag(t *testing.T) {
	for command, want := range map[string]bool{"speaker:v0.14.9": true, "speaker:v0.13.7": false, "speaker:v0.15.2 --ignore-exclude-lb": false, "speaker:main": false} {
		words := strings.Fields(command)
		set := &appsv1.DaemonSet{}
		set.Spec.Template.Labels = map[string]string{"app": "metallb", "component": "speaker"}
		set.Spec.Template.Spec.Containers = []corev1.Container{{Image: "example.test/metallb/" + words[0], Args: words[1:]}}
		if got := slimDaemonSet(set); got.Addon != state.MetalLB || got.HeedsExclusion != want {
			t.Errorf("%s: got %+v", command, got)
		}
	}
}

func TestEveryEditionOfTalosIsTalos(t *testing.T) {
	for osImage, want := range map[string]string{
		"Talos (v1.12.6)": "Talos v1.12.6", "Talos Enterprise (v1.13.2)": "Talos Enterprise v1.13.2", "Debian GNU/Linux 12 (bookworm)": " ", "Talosian (v1)": " ",
	} {
		node := &corev1.Node{}
		node.Status.NodeInfo.OSImage = osImage
		if got := slimNode(node); got.TalosEdition+" "+got.TalosVersion != want {
			t.Errorf("%s: got %q, %q", osImage, got.TalosEdition, got.TalosVersion)
		}
	}
}

func TestADeniedRequestKeepsItsReason(t *testing.T) {
	csr := &certificatesv1.CertificateSigningRequest{}
	csr.Spec.Username = "system:node:w1"
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateDenied, Reason: "Policy", Message: "no such name"}}
	if got := slimServingCSR(csr); got.Pending || got.Refusal != "Denied Policy no such name" {
		t.Errorf("got %+v", got)
	}
}
