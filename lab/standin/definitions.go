package standin

import (
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/cluster"
	"github.com/siderolabs/talos/pkg/machinery/resources/config"
	"github.com/siderolabs/talos/pkg/machinery/resources/etcd"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/kubespan"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	talostime "github.com/siderolabs/talos/pkg/machinery/resources/time"
	"github.com/siderolabs/talos/pkg/machinery/resources/v1alpha1"
)

// definitionsOf returns the namespaces and resource types of a Talos version,
// which all nodes of that version share. Types that the stand-in does not
// serve are left out, so asking for one fails instead of finding nothing.
func (c *Cluster) definitionsOf(v version) *store {
	if s := c.definitions[v.tag]; s != nil {
		return s
	}
	s := newStore()
	c.definitions[v.tag] = s
	for _, namespace := range []string{
		meta.NamespaceName, "cluster", "cluster-raw", "config", "controlplane", "cri", "etcd", "files",
		"hardware", "k8s", "kubespan", "network", "network-config", "perf", "runtime", "secrets",
	} {
		s.put(meta.NewNamespace(namespace, meta.NamespaceSpec{Description: "Resources of " + namespace + "."}))
	}

	types := []meta.ResourceDefinitionProvider{
		&meta.Namespace{}, &meta.ResourceDefinition{},
		&cluster.Identity{}, &cluster.Info{}, &cluster.Member{}, &config.MachineConfig{}, &config.MachineType{}, &etcd.Member{}, &etcd.Spec{},
		&k8s.AdmissionControlConfig{}, &k8s.APIServerConfig{}, &k8s.BootstrapManifestsConfig{},
		&k8s.ControllerManagerConfig{}, &k8s.Endpoint{}, &k8s.KubeletSpec{}, &k8s.KubePrismEndpoints{},
		&k8s.KubePrismStatuses{}, &k8s.Manifest{}, &k8s.ManifestStatus{}, &k8s.NodeIP{}, &k8s.Nodename{},
		&k8s.NodeStatus{}, &k8s.SchedulerConfig{}, &k8s.StaticPod{}, &k8s.StaticPodStatus{},
		&network.AddressSpec{}, &network.HostnameStatus{}, &network.NodeAddress{}, &runtime.MachineStatus{}, &runtime.MountStatus{},
		&talostime.Status{}, &network.LinkStatus{}, &network.NfTablesChain{}, &k8s.NodeIPConfig{}, &kubespan.PeerStatus{}, &v1alpha1.Service{},
	}
	if v.since(8) {
		types = append(types, &runtime.Diagnostic{}, &block.VolumeStatus{}, &block.Disk{}, &block.DiscoveredVolume{}, &talostime.AdjtimeStatus{})
	}
	if v.since(10) {
		types = append(types, &runtime.Version{})
	}
	for _, kind := range types {
		spec := kind.ResourceDefinition()
		if (spec.Type == k8s.APIServerConfigType || spec.Type == k8s.KubeletSpecType) && !v.componentConfigIsSensitive() {
			spec.Sensitivity = meta.NonSensitive
		}
		definition, err := meta.NewResourceDefinition(spec)
		if err != nil {
			s.fail(err)
			continue
		}
		s.put(definition)
	}
	return s
}
