package standin_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"github.com/siderolabs/talos/pkg/machinery/resources/etcd"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// TestWithARealControlPlane shares one control plane. Each step leaves it worse for the next.
func TestWithARealControlPlane(t *testing.T) {
	const quota = 16 << 20
	cp := must(controlplane.Start(t.Context(), controlplane.Options{EtcdMembers: 3, EtcdQuota: quota}))(t)
	t.Cleanup(func() { check(t, cp.Close()) })
	members := cp.Etcd.Members()
	f := newFixture(t, standin.Config{EtcdCheckInterval: 200 * time.Millisecond, EtcdCheckTimeout: 2 * time.Second}, standin.Metal)
	check(t, f.cp1.SetEtcd(standin.Etcd{ClientURL: members[0].ClientURL(), QuotaBytes: quota}))
	for i, member := range members[1:] {
		f.add(byte(cp1Host+1+i), standin.NodeConfig{Name: member.Name, ControlPlane: true, Etcd: standin.Etcd{ClientURL: member.ClientURL()}})
	}
	c := f.reader()
	waitForHealth := func(t *testing.T, n *standin.Node, health standin.Health) {
		t.Helper()
		eventually(t, "etcd's health on "+n.Name(), func() bool {
			service, _ := n.Service("etcd")
			return service.Health == health
		})
	}
	waitForHealth(t, f.cp1, standin.Healthy)
	id := etcd.FormatMemberID(members[0].ID())

	t.Run("kube-apiserver accepts the manifests", func(t *testing.T) {
		api := must(dynamic.NewForConfig(must(cp.RESTConfig(controlplane.Admin))(t)))(t)
		for _, manifest := range f.cp1.Manifests() {
			for _, object := range manifest.Objects {
				resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
				must(api.Resource(resource).Namespace(object.GetNamespace()).Create(t.Context(), object, metav1.CreateOptions{FieldValidation: "Strict"}))(t)
			}
		}
		must(cp.Client.RbacV1().ClusterRoles().Get(t.Context(), "system:talos-nodes", metav1.GetOptions{}))(t)
	})

	t.Run("kube-apiserver accepts the mirror pods", func(t *testing.T) { postMirrorPods(t, cp, f.cp1) })

	t.Run("healthy", func(t *testing.T) {
		f.wantTalosctl(t, f.cp1, "etcd status", id+` .* false 3\.6\.\d+ `)
		f.wantTalosctl(t, f.cp1, "etcd members", id+" cp1 "+members[0].PeerURL(), " cp2 ", " cp3 ")
		f.wantTalosctl(t, f.cp1, "etcd alarm list", "^$")
		f.wantTalosctl(t, f.cp1, "get etcdmembers", id)
		f.wantTalosctl(t, f.cp1, "get etcdspecs -o yaml", fmt.Sprintf(`quota-backend-bytes: "%d"`, quota))
	})

	t.Run("the quota is in the protobuf only from 1.13", func(t *testing.T) {
		for version, want := range map[string]int{"v1.12.6": 0, "v1.13.9": 1} {
			check(t, f.cp1.SetVersion(version))
			spec := must(safe.StateGetByID[*etcd.Spec](f.on(f.cp1), c.COSI, etcd.SpecID))(t).TypedSpec()
			if len(spec.ExtraArgs) != want || spec.AdvertisedAddresses[0] != f.cp1.Address() {
				t.Errorf("%s: got %+v", version, spec)
			}
		}
		check(t, f.cp1.SetVersion("v1.12.6"))
	})

	t.Run("learner", func(t *testing.T) {
		member := must(cp.Etcd.AddLearner(t.Context(), "cp4", cp.Network.Addr(100)))(t)
		n := f.add(6, standin.NodeConfig{Name: "cp4", ControlPlane: true, Etcd: standin.Etcd{ClientURL: member.ClientURL()}})
		waitForHealth(t, n, standin.Unhealthy)
		if status := must(c.EtcdStatus(f.on(n)))(t).Messages[0].MemberStatus; !status.IsLearner {
			t.Errorf("got %v, want a learner", status)
		}
		_, alarms := c.EtcdAlarmList(f.on(n))
		_, list := c.EtcdMemberList(f.on(n), &machine.EtcdMemberListRequest{QueryLocal: true})
		for _, err := range []error{alarms, list} {
			if err == nil || !strings.Contains(err.Error(), "rpc not supported for learner") {
				t.Errorf("got %v, want the learner's refusal", err)
			}
		}
		check(t, cp.Etcd.Remove(t.Context(), member))
		check(t, f.RemoveNode("cp4"))
	})

	t.Run("NOSPACE", func(t *testing.T) {
		check(t, cp.Etcd.Fill(t.Context()))
		f.wantTalosctl(t, f.cp1, "etcd alarm list", `[0-9a-f]{16} NOSPACE`)
		f.wantTalosctl(t, f.cp1, "etcd status", `memberID:\d+ alarm:NOSPACE`)
		waitForHealth(t, f.cp1, standin.Healthy)
	})

	t.Run("quorum lost", func(t *testing.T) {
		members[1].Kill()
		members[2].Kill()
		waitForHealth(t, f.cp1, standin.Unhealthy)
		eventually(t, "the leader to be lost", func() bool {
			return must(c.EtcdStatus(f.on(f.cp1)))(t).Messages[0].MemberStatus.Leader == 0
		})
		f.wantTalosctl(t, f.cp1, "etcd status", ` 0{16} .* etcdserver: no leader`)
		f.wantTalosctl(t, f.cp1, "service", `etcd Running Fail \S+ ago Health check failed: context deadline exceeded`)
		f.wantTalosctl(t, f.cp1, "get staticpodstatus", `kube-apiserver-cp1 \d+ True`)
		if _, err := safe.StateGetByID[*etcd.Member](f.on(f.cp1), c.COSI, etcd.LocalMemberID); !state.IsNotFoundError(err) {
			t.Errorf("the Member resource outlived etcd's health: %v", err)
		}
		calls := etcdCalls(c, func() context.Context { return within(t, 6*time.Second) }, `DeadlineExceeded|etcdserver: `)
		delete(calls, "EtcdStatus")
		f.holdToRecording(t, "fault-quorum-lost.txt", calls)
	})

	t.Run("quorum regained", func(t *testing.T) {
		check(t, members[1].Start(t.Context()))
		waitForHealth(t, f.cp1, standin.Healthy)
	})
}

func postMirrorPods(t *testing.T, cp *controlplane.ControlPlane, n *standin.Node) {
	kubelet := must(cp.ClientFor(controlplane.Node(n.Name())))(t).CoreV1()
	node := must(kubelet.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name()}}, metav1.CreateOptions{}))(t)
	pods := n.StaticPods()
	if len(pods) != 3 {
		t.Fatalf("got %d static pods, want 3", len(pods))
	}
	for _, static := range pods {
		pod := static.Pod
		pod.Name += "-" + n.Name()
		pod.Spec.NodeName = n.Name()
		pod.Annotations[corev1.MirrorPodAnnotationKey] = "hash"
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}}
		mirror := must(kubelet.Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
		mirror.Status = *static.Status
		must(kubelet.Pods(pod.Namespace).UpdateStatus(t.Context(), mirror, metav1.UpdateOptions{}))(t)
	}
}
