package cluster

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// kubeadmPods are a kubeadm control plane's static pods, with kube-vip. They
// have no limits, and etcd alone has a memory request.
func kubeadmPods(etcdQuota int64) []*corev1.Pod {
	component := func(name, image, cpu string) *corev1.Pod {
		pod := hostPod(name, "registry.k8s.io/"+name+":"+image)
		pod.Labels = map[string]string{"component": name, "tier": "control-plane"}
		pod.Spec.PriorityClassName, pod.Spec.Priority = "system-node-critical", new(int32(2_000_001_000))
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
		return pod
	}
	etcd := component("etcd", "3.6.5-0", "100m")
	etcd.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("100Mi")
	etcd.Spec.Containers[0].Command = []string{"etcd", fmt.Sprint("--quota-backend-bytes=", etcdQuota)}
	vip := hostPod("kube-vip", "ghcr.io/kube-vip/kube-vip:v1.0.1")
	vip.Spec.Containers[0].Args = []string{"manager"}
	vip.Spec.Containers[0].Env = []corev1.EnvVar{
		{Name: "cp_enable", Value: "true"}, {Name: "vip_leaderelection", Value: "true"}, {Name: "vip_leasename", Value: KubeVIPLease},
	}
	return []*corev1.Pod{
		etcd, vip,
		component("kube-apiserver", kubernetesVersion(), "250m"),
		component("kube-controller-manager", kubernetesVersion(), "200m"),
		component("kube-scheduler", kubernetesVersion(), "100m"),
	}
}

func hostPod(name, image string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name},
		Spec: corev1.PodSpec{
			HostNetwork: true,
			Volumes:     []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/etc/kubernetes"}}}},
			Containers:  []corev1.Container{{Name: name, Image: image}},
		},
	}
}
