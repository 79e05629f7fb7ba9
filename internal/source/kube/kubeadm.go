package kube

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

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
