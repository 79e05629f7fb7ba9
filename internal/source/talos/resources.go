package talos

import (
	"context"
	"fmt"
	"time"

	cosi "github.com/cosi-project/runtime/api/v1alpha1"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// resourceKey names a COSI resource, or with no id a kind of them.
//
// Every resource comes with its spec as YAML, which is what is read here: its
// field names have held across versions where protobuf numbers have not, and
// the machinery's typed resources would link megabytes of unused code.
type resourceKey struct {
	namespace, kind, id string
}

var (
	nodenameKey       = resourceKey{"k8s", "Nodenames.kubernetes.talos.dev", "nodename"}
	kubeletIPsKey     = resourceKey{"k8s", "NodeIPs.kubernetes.talos.dev", "kubelet"}
	kubePrismKey      = resourceKey{"k8s", "KubePrismEndpoints.kubernetes.talos.dev", "k8s-cluster"}
	staticPodsKey     = resourceKey{"k8s", "StaticPods.kubernetes.talos.dev", ""}
	podStatusesKey    = resourceKey{"k8s", "StaticPodStatuses.kubernetes.talos.dev", ""}
	apiServersKey     = resourceKey{"controlplane", "Endpoints.kubernetes.talos.dev", "kube-apiserver"}
	manifestsKey      = resourceKey{"controlplane", "Manifests.kubernetes.talos.dev", ""}
	manifestStatusKey = resourceKey{"controlplane", "ManifestStatuses.kubernetes.talos.dev", "manifests"}
	manifestConfigKey = resourceKey{"controlplane", "BootstrapManifestsConfigs.kubernetes.talos.dev", "manifests"}
	admissionKey      = resourceKey{"controlplane", "AdmissionControlConfigs.kubernetes.talos.dev", "admission-control"}
	machineTypeKey    = resourceKey{"config", "MachineTypes.config.talos.dev", "machine-type"}
	machineIDKey      = resourceKey{"cluster", "Identities.cluster.talos.dev", "local"}
	membersKey        = resourceKey{"cluster", "Members.cluster.talos.dev", ""}
	hostnameKey       = resourceKey{"network", "HostnameStatuses.net.talos.dev", "hostname"}
	addressesKey      = resourceKey{"network", "NodeAddresses.net.talos.dev", "routed-no-k8s"}
	addressSpecsKey   = resourceKey{"network-config", "AddressSpecs.net.talos.dev", ""}
	machineStatusKey  = resourceKey{"runtime", "MachineStatuses.runtime.talos.dev", "machine"}
	timeStatusKey     = resourceKey{"runtime", "TimeStatuses.v1alpha1.talos.dev", "node"}
	diagnosticsKey    = resourceKey{"runtime", "Diagnostics.runtime.talos.dev", ""}
	volumeKey         = resourceKey{"runtime", "VolumeStatuses.block.talos.dev", "EPHEMERAL"}
	mountKey          = resourceKey{"runtime", "MountStatuses.runtime.talos.dev", "EPHEMERAL"}
	etcdSpecKey       = resourceKey{"etcd", "EtcdSpecs.etcd.talos.dev", "etcd"}
	etcdMemberKey     = resourceKey{"etcd", "EtcdMembers.etcd.talos.dev", "local"}
)

// maxListed bounds a list, well above the members of the largest cluster.
const maxListed = 20_000

// get reads one resource's spec into spec.
func get[Spec any](ctx context.Context, r *route, key resourceKey, spec *Spec) (*cosi.Metadata, error) {
	var reply *cosi.GetResponse
	err := r.call(ctx, r.link.timeout, func(ctx context.Context) (err error) {
		reply, err = cosi.NewStateClient(r.link.conn).Get(ctx, &cosi.GetRequest{
			Namespace: key.namespace, Type: key.kind, Id: key.id, Options: &cosi.GetOptions{},
		})
		return err
	})
	if err == nil {
		err = decodeSpec(reply.GetResource(), spec)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", key.kind, err)
	}
	return reply.GetResource().GetMetadata(), nil
}

// list converts each resource as it arrives, so that only the results are held.
func list[Item any](ctx context.Context, r *route, key resourceKey, convert func(*cosi.Resource) (Item, error)) ([]Item, error) {
	var items []Item
	err := r.call(ctx, streamTimeout(r), func(ctx context.Context) error {
		items = nil
		stream, err := cosi.NewStateClient(r.link.conn).List(ctx, &cosi.ListRequest{
			Namespace: key.namespace, Type: key.kind, Options: &cosi.ListOptions{},
		})
		if err != nil {
			return err
		}
		return drain(stream, func(reply *cosi.ListResponse) error {
			if len(items) == maxListed {
				return fmt.Errorf("there are more than %d", maxListed)
			}
			item, err := convert(reply.GetResource())
			items = append(items, item)
			return err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", key.kind, err)
	}
	return items, nil
}

// streamTimeout allows for lists and logs that run to megabytes.
func streamTimeout(r *route) time.Duration {
	return r.link.timeout * 3 / 2
}

func decodeSpec[Spec any](resource *cosi.Resource, spec *Spec) error {
	if err := yaml.Unmarshal([]byte(resource.GetSpec().GetYamlSpec()), spec); err != nil {
		return yamlError(err)
	}
	return nil
}

func timeOf(stamp *timestamppb.Timestamp) time.Time {
	if stamp.GetSeconds() <= 0 {
		return time.Time{}
	}
	return stamp.AsTime()
}
