package kubesource

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestEachInputHasThePermissionsItNeeds(t *testing.T) {
	for _, input := range state.KubeInputs {
		t.Run(string(input), func(t *testing.T) {
			s := start(t, cp.APIServer.URL(), kube.Options{Inputs: []state.Input{input}, Timeout: time.Minute})
			if errs := s.blind(s.Snapshot()); errs != nil {
				t.Errorf("blind once settled: %v", errs)
			}
			if refused := s.counted("requests_total", "403"); refused > 0 {
				t.Errorf("%v requests were forbidden", refused)
			}
		})
	}
}

func TestViews(t *testing.T) {
	t.Parallel()
	ctx, namespace := t.Context(), addNamespace(t)
	addNode(t, "viewed")

	mirror := newPod(namespace, "haproxy-viewed", "viewed")
	mirror.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "0a1b", "talos.dev/config-version": "7"}
	mirror.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PASSWORD", Value: "planted"}}
	addPod(t, mirror, "10.0.0.1")
	for name, labels := range map[string]map[string]string{
		"by-app": {"app": "flannel"}, "by-both": {"app": "flannel", "k8s-app": "flannel"}, "by-neither": {"app": "shop"},
	} {
		pod := newPod(namespace, name, "viewed")
		pod.Labels = labels
		addPod(t, pod, "10.0.0.2")
	}
	labels := map[string]string{"k8s-app": "canal"}
	must(cp.Client.AppsV1().DaemonSets(namespace).Create(ctx, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "network"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: newPod("", "", "").Spec},
		},
	}, create))(t)
	must(cp.Client.CoreV1().ConfigMaps("kube-system").Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "kubeadm-config"},
		Data:       map[string]string{"ClusterConfiguration": fmt.Sprintf("kubernetesVersion: v1.34.3\ncontrolPlaneEndpoint: %s\n", cp.Network.Addr(110))},
	}, create))(t)
	lease := must(cp.Client.CoordinationV1().Leases(namespace).Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "leader"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("a"), RenewTime: new(metav1.NewMicroTime(time.Now().Add(-time.Hour)))},
	}, create))(t)
	// Its Service does not exist, so the API server dials nothing.
	check(t, cp.Client.Discovery().RESTClient().Post().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices").Body([]byte(`{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.gauges.example.com"},
		"spec": {"group": "gauges.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
		"service": {"namespace": "default", "name": "gauges"}}}`)).Do(ctx).Error())

	options := quick(state.KubeInputs...)
	options.Leases = []state.LeaseKey{{Namespace: namespace, Name: "leader"}}
	s := start(t, cp.APIServer.URL(), options)
	got := s.awaitFresh()
	expect := func(what string, ok bool, value any) {
		t.Helper()
		if !ok {
			t.Errorf("%s: got %+v", what, value)
		}
	}

	expect("version and credential", got.Minor >= 29 && got.CredentialExpiry.After(time.Now()) &&
		!got.CredentialIssued.IsZero() && got.CredentialIssued.Before(time.Now()) && got.ClockOffset == 0, got.Minor)
	node := nodeNamed(got, "viewed")
	expect("node", node != nil && node.TalosVersion == "v1.12.6" && node.Ready == corev1.ConditionTrue && !node.ControlPlane, node)
	mirrors := got.MirrorPods.Data
	expect("only the mirror", len(mirrors) == 1 && mirrors[0].StaticPod == "haproxy" && mirrors[0].Pod.Annotations["talos.dev/config-version"] == "7", mirrors)
	expect("no environment value", len(mirrors) == 1 && !strings.Contains(mirrors[0].Pod.String(), "planted"), mirrors)
	pods := got.AddonPods.Data
	expect("each flannel pod once", len(pods) == 2 && pods[0].Name == "by-app" && pods[1].Name == "by-both" && pods[0].Addon == state.Flannel, pods)
	sets := got.Workloads.Data
	expect("workload", len(sets) == 1 && sets[0].Addon == state.Calico && sets[0].Selector == "k8s-app=canal", sets)
	role := got.RBAC.Data[state.RBACKey{Kind: "ClusterRole", Name: "system:kube-scheduler"}]
	expect("stock role", role != nil && role.Stock && !role.Frozen && len(role.Rules) > 0, role)
	expect("kubeadm", got.Kubeadm.Data != nil && got.Kubeadm.Data.KubernetesVersion == "v1.34.3", got.Kubeadm.Data)
	endpoint := got.APIServers.Data.Endpoint
	expect("kubeadm's endpoint", endpoint != nil && endpoint.Address == cp.Network.AddrPort(110, 6443).String() && endpoint.Err != nil, endpoint)
	policies := got.Policies.Data
	expect("policies", len(policies.PriorityClasses) == 2 && len(policies.Namespaces) >= 5, policies)

	leader := func(snapshot *state.Kubernetes) *state.Lease {
		return find(snapshot.Leases.Data, func(l *state.Lease) bool { return l.Name == "leader" })
	}
	if l := leader(got); l == nil || l.Silence < 59*time.Minute {
		t.Fatalf("want a lease that has been silent for an hour, got %+v", l)
	}
	// The new holder's clock is slow, which must not matter once a renewal is seen.
	lease.Spec.HolderIdentity, lease.Spec.LeaseTransitions = new("b"), new(int32(1))
	lease.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(-30 * time.Minute)))
	must(cp.Client.CoordinationV1().Leases(namespace).Update(ctx, lease, update))(t)
	s.await("the lease changes hands", func(snapshot *state.Kubernetes) bool {
		l := leader(snapshot)
		return l.Holder == "b" && l.RecentTransitions == 1 && l.Silence < time.Minute
	})
	s.await("the aggregated API is unavailable", func(snapshot *state.Kubernetes) bool {
		services := snapshot.APIServices.Data
		return len(services) == 1 && !services[0].Available && services[0].Reason == "ServiceNotFound" && services[0].ServiceName == "gauges"
	})

	cordoned := time.Now().Add(-time.Second)
	must(cp.Client.CoreV1().Nodes().Patch(ctx, "viewed", "application/merge-patch+json", []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{}))(t)
	s.await("the node is cordoned", func(snapshot *state.Kubernetes) bool {
		return nodeNamed(snapshot, "viewed").CordonedSince.After(cordoned)
	})
}
