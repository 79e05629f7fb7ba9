package standin

import (
	"cmp"
	"net/netip"
	"strconv"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/siderolabs/protoenc"
	"github.com/siderolabs/talos/pkg/machinery/resources/etcd"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
)

func (n *Node) controlPlaneResources() []resource.Resource {
	config := &n.cluster.config
	bootstrap := k8s.BootstrapManifestsConfigSpec{
		Server: config.Endpoint, ClusterDomain: "cluster.local", PodCIDRs: []string{podCIDR},
		FlannelEnabled: !config.Addons.NoFlannel, ProxyEnabled: !config.Addons.NoKubeProxy, CoreDNSEnabled: !config.Addons.NoCoreDNS,
	}
	if n.version.since(13) {
		bootstrap.CNIName = "flannel"
		if config.Addons.NoFlannel {
			bootstrap.CNIName = "none"
		}
	}
	resources := []resource.Resource{
		with(k8s.NewBootstrapManifestsConfig(), bootstrap),
		with(k8s.NewAdmissionControlConfig(), k8s.AdmissionControlConfigSpec{Config: []k8s.AdmissionPluginSpec{podSecurity(config.PodSecurityEnforce)}}),
		with(k8s.NewAPIServerConfig(), k8s.APIServerConfigSpec{
			Image: componentImage(apiServer, config.KubernetesVersion), ControlPlaneEndpoint: config.Endpoint, LocalPort: n.config.APIServerPort,
		}),
		with(k8s.NewControllerManagerConfig(), k8s.ControllerManagerConfigSpec{Enabled: true, Image: componentImage(controllerManager, config.KubernetesVersion)}),
		with(k8s.NewSchedulerConfig(), k8s.SchedulerConfigSpec{Enabled: true, Image: componentImage(scheduler, config.KubernetesVersion)}),
	}

	var applied []string
	for _, manifest := range n.manifests() {
		var spec k8s.ManifestSpec
		for _, object := range manifest.Objects {
			spec.Items = append(spec.Items, k8s.SingleManifest{Object: object.Object})
		}
		resources = append(resources, with(k8s.NewManifest(k8s.ControlPlaneNamespaceName, manifest.ID), spec))
		if !n.unapplied[manifest.ID] {
			applied = append(applied, manifest.ID)
		}
	}
	if n.bootstrapped {
		resources = append(resources, with(k8s.NewManifestStatus(k8s.ControlPlaneNamespaceName), k8s.ManifestStatusSpec{ManifestsApplied: applied}))
	}
	return resources
}

func podSecurity(enforce string) k8s.AdmissionPluginSpec {
	defaults := map[string]any{}
	for mode, level := range map[string]string{"enforce": enforce, "audit": "restricted", "warn": "restricted"} {
		defaults[mode], defaults[mode+"-version"] = level, "latest"
	}
	return k8s.AdmissionPluginSpec{Name: "PodSecurity", Configuration: map[string]any{
		"apiVersion": "pod-security.admission.config.k8s.io/v1alpha1",
		"kind":       "PodSecurityConfiguration",
		"defaults":   defaults,
		"exemptions": map[string]any{"namespaces": []any{systemNamespace}, "runtimeClasses": []any{}, "usernames": []any{}},
	}}
}

func (n *Node) etcdResources() []resource.Resource {
	const image, quotaFlag = "registry.k8s.io/etcd:v3.6.6", "quota-backend-bytes"
	configured := cmp.Or(n.configuredQuota, n.etcd.QuotaBytes)
	addresses, quota := []netip.Addr{n.Address()}, strconv.FormatInt(configured, 10)

	spec := etcd.SpecSpec{Name: n.Name(), AdvertisedAddresses: addresses, Image: image}
	legacy := legacyEtcdSpec{Name: n.Name(), AdvertisedAddresses: addresses, Image: image}
	if configured != 0 {
		spec.ExtraArgs = map[string]etcd.ArgValues{quotaFlag: {Values: []string{quota}}}
		legacy.ExtraArgs = map[string]string{quotaFlag: quota}
	}
	r := with(etcd.NewSpec(etcd.NamespaceName, etcd.SpecID), spec)
	if !n.version.since(13) {
		r = typed.NewResource[legacyEtcdSpec, etcd.SpecExtension](*r.Metadata(), legacy)
	}
	// Talos keeps the Member resource only while etcd is healthy.
	if s := n.currentServices()["etcd"]; n.etcdMemberID == 0 || s == nil || s.State != StateRunning || s.Health != Healthy {
		return []resource.Resource{r}
	}
	return []resource.Resource{r, with(etcd.NewMember(etcd.NamespaceName, etcd.LocalMemberID), etcd.MemberSpec{MemberID: etcd.FormatMemberID(n.etcdMemberID)})}
}

// legacyEtcdSpec is the etcd Spec as Talos sent it before 1.13. A current
// client decodes its ExtraArgs as empty, and finds them only in the YAML.
type legacyEtcdSpec struct {
	Name                string            `yaml:"name" protobuf:"1"`
	AdvertisedAddresses []netip.Addr      `yaml:"advertisedAddresses" protobuf:"2"`
	Image               string            `yaml:"image" protobuf:"3"`
	ExtraArgs           map[string]string `yaml:"extraArgs" protobuf:"4"`
}

// DeepCopy may share, since a spec is never changed once it is stored.
func (s legacyEtcdSpec) DeepCopy() legacyEtcdSpec { return s }

func (s *legacyEtcdSpec) MarshalProto() ([]byte, error) { return protoenc.Marshal(s) }
