package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var configMaps = client.NewResource[corev1.ConfigMap]("", "configmaps")

func readKubeadm(in *input) {
	in.watch(client.Query{Resource: configMaps, Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"}, store.Into(&in.kubeadm, slimKubeadmConfig))
	in.fill = func(k *state.Kubernetes) {
		for _, config := range in.kubeadm.Rows() {
			k.Kubeadm.Data = config
		}
	}
}

func slimKubeadmConfig(configMap *corev1.ConfigMap) *state.KubeadmConfig {
	var recorded struct {
		KubernetesVersion    string `json:"kubernetesVersion"`
		ControlPlaneEndpoint string `json:"controlPlaneEndpoint"`
	}
	// Even if it has been mangled by hand, it shows that kubeadm made the cluster.
	_ = yaml.Unmarshal([]byte(configMap.Data["ClusterConfiguration"]), &recorded)
	return &state.KubeadmConfig{
		KubernetesVersion:    redact.Name(recorded.KubernetesVersion),
		ControlPlaneEndpoint: redact.Name(recorded.ControlPlaneEndpoint),
	}
}
