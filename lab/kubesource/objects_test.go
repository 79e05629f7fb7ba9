package kubesource

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// addNode makes a worker, or a Talos control-plane node if it has an address.
func addNode(t *testing.T, name string, addresses ...netip.Addr) {
	t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.NodeInfo.OSImage = "Talos (v1.12.6)"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	for _, address := range addresses {
		node.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()})
	}
	must(cp.Client.CoreV1().Nodes().Create(t.Context(), node, create))(t)
	t.Cleanup(func() { _ = cp.Client.CoreV1().Nodes().Delete(context.Background(), name, remove) })
}

func nodeNamed(snapshot *state.Kubernetes, name string) *state.KubeNode {
	return find(snapshot.Nodes.Data, func(node *state.KubeNode) bool { return node.Name == name })
}

// addNamespace makes a namespace named after the test, in which pods can be created.
func addNamespace(t *testing.T) string {
	t.Helper()
	name := userOf(t)
	must(cp.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, create))(t)
	must(cp.Client.CoreV1().ServiceAccounts(name).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, create))(t)
	return name
}

func newPod(namespace, name, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "example.invalid/main"}}},
	}
}

// addPod creates a pod that has had no sandbox for two minutes, and this IP if any.
func addPod(t *testing.T, pod *corev1.Pod, ip string) *corev1.Pod {
	t.Helper()
	return setSandbox(t, must(cp.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, create))(t), corev1.ConditionFalse, ip)
}

func setSandbox(t *testing.T, pod *corev1.Pod, ready corev1.ConditionStatus, ip string) *corev1.Pod {
	t.Helper()
	pod.Status.PodIP, pod.Status.PodIPs = ip, nil
	pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodReadyToStartContainers, Status: ready, LastTransitionTime: metav1.NewTime(time.Now().Add(-2 * time.Minute)),
	}}
	return must(cp.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), pod, update))(t)
}

func addEvent(t *testing.T, pod *corev1.Pod, reason, message string, age time.Duration) *corev1.Event {
	t.Helper()
	at := metav1.NewTime(time.Now().Add(-age))
	return must(cp.Client.CoreV1().Events(pod.Namespace).Create(t.Context(), &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", pod.Name, time.Now().UnixNano())},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Source:         corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		Reason:         reason, Message: message, Count: 1, FirstTimestamp: at, LastTimestamp: at,
	}, create))(t)
}

func advertise(t *testing.T, port uint16, addresses ...netip.Addr) {
	t.Helper()
	slice := discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "default", Name: "kubernetes"},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(port))}},
	}
	for _, address := range addresses {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address.String()}})
	}
	check(t, cp.StoreEndpointSlice(t.Context(), slice))
	t.Cleanup(func() {
		_ = cp.Client.DiscoveryV1().EndpointSlices("default").Delete(context.Background(), "kubernetes", remove)
	})
}
