package admission

import (
	"cmp"
	"fmt"
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// The releases from which a node may not create pods with resource claims, and
// with volumes that only indirectly need an API object.
const (
	claimsMinor          = 33
	indirectVolumesMinor = 34
)

// judgeReferences stands for the ServiceAccount and NodeRestriction plugins,
// which keep a node from granting itself access through a mirror.
func (j *Judge) judgeReferences(v *Verdict, r request) {
	if reference := firstReference(&r.pod.Spec, j.minor); reference != "" {
		v.refuse(Refusal{cause.ForbiddenReference, r.podObject(),
			fmt.Sprintf("the pod refers to %s, and a mirror pod may refer to no API object", reference), true})
	}
}

func firstReference(spec *corev1.PodSpec, minor int) string {
	if account := cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount); account != "" {
		return "ServiceAccount " + account
	}
	if len(spec.ImagePullSecrets) > 0 {
		return "Secret " + spec.ImagePullSecrets[0].Name + " in imagePullSecrets"
	}
	if minor >= claimsMinor && len(spec.ResourceClaims) > 0 {
		return "a ResourceClaim as " + spec.ResourceClaims[0].Name
	}
	for container := range containers(spec) {
		if reference := environmentReference(container); reference != "" {
			return reference + " in the environment of container " + container.Name
		}
	}
	for i := range spec.Volumes {
		volume := &spec.Volumes[i]
		reference := volumeReference(&volume.VolumeSource)
		if reference == "" && minor >= indirectVolumesMinor {
			reference = indirectVolumeReference(&volume.VolumeSource)
		}
		if reference != "" {
			return reference + " in volume " + volume.Name
		}
	}
	return ""
}

// containers yields the containers and then the init containers.
func containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [...][]corev1.Container{spec.Containers, spec.InitContainers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

func environmentReference(container *corev1.Container) string {
	for _, source := range container.EnvFrom {
		switch {
		case source.SecretRef != nil:
			return "Secret " + source.SecretRef.Name
		case source.ConfigMapRef != nil:
			return "ConfigMap " + source.ConfigMapRef.Name
		}
	}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
		case from.SecretKeyRef != nil:
			return "Secret " + from.SecretKeyRef.Name
		case from.ConfigMapKeyRef != nil:
			return "ConfigMap " + from.ConfigMapKeyRef.Name
		}
	}
	return ""
}

func volumeReference(volume *corev1.VolumeSource) string {
	switch {
	case volume.Secret != nil:
		return "Secret " + volume.Secret.SecretName
	case volume.ConfigMap != nil:
		return "ConfigMap " + volume.ConfigMap.Name
	case volume.PersistentVolumeClaim != nil:
		return "PersistentVolumeClaim " + volume.PersistentVolumeClaim.ClaimName
	case volume.AzureFile != nil:
		return "Secret " + volume.AzureFile.SecretName
	case volume.Projected != nil:
		return projectedReference(volume.Projected.Sources)
	}
	if secret := driverSecret(volume); secret != nil {
		return "Secret " + secret.Name
	}
	return ""
}

func projectedReference(sources []corev1.VolumeProjection) string {
	for _, source := range sources {
		switch {
		case source.Secret != nil:
			return "Secret " + source.Secret.Name
		case source.ConfigMap != nil:
			return "ConfigMap " + source.ConfigMap.Name
		case source.ServiceAccountToken != nil:
			return "a ServiceAccount token"
		case source.ClusterTrustBundle != nil:
			return "a ClusterTrustBundle"
		case source.PodCertificate != nil:
			return "a pod certificate"
		}
	}
	return ""
}

func driverSecret(volume *corev1.VolumeSource) *corev1.LocalObjectReference {
	switch {
	case volume.CSI != nil:
		return volume.CSI.NodePublishSecretRef
	case volume.CephFS != nil:
		return volume.CephFS.SecretRef
	case volume.Cinder != nil:
		return volume.Cinder.SecretRef
	case volume.FlexVolume != nil:
		return volume.FlexVolume.SecretRef
	case volume.ISCSI != nil:
		return volume.ISCSI.SecretRef
	case volume.RBD != nil:
		return volume.RBD.SecretRef
	case volume.ScaleIO != nil:
		return volume.ScaleIO.SecretRef
	case volume.StorageOS != nil:
		return volume.StorageOS.SecretRef
	}
	return nil
}

func indirectVolumeReference(volume *corev1.VolumeSource) string {
	switch {
	case volume.CSI != nil:
		return "CSIDriver " + volume.CSI.Driver
	case volume.Ephemeral != nil:
		return "a PersistentVolumeClaim"
	case volume.Glusterfs != nil:
		return "Endpoints " + volume.Glusterfs.EndpointsName
	}
	return ""
}
