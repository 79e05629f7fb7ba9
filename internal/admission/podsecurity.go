package admission

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

const (
	sourceAnnotation = "kubernetes.io/config.source"
	// Talos serves its static pods to the kubelet; kubeadm writes files.
	talosSource, fileSource = "http", "file"
	talosVersionAnnotation  = "talos.dev/config-version"
)

// unknownDefaults is the suspect when only the server's own configuration,
// which the API does not show, could make Pod Security refuse a pod.
var unknownDefaults = Object{Kind: "PodSecurityConfiguration", Name: "defaults"}

var podSecurityChecks = sync.OnceValue(func() policy.Evaluator {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		panic(fmt.Sprintf("the Pod Security library rejects its own checks: %v", err))
	}
	return evaluator
})

func (j *Judge) judgePodSecurity(v *Verdict, r request) {
	_, labelled := r.namespace.Labels[psa.EnforceLevelLabel]
	known := j.podSecurity != nil
	if known && j.podSecurity.exempts(r) {
		return
	}
	if !known && !labelled {
		// Talos enforces baseline outside kube-system unless told otherwise.
		if r.existing == nil && r.namespace.Name != metav1.NamespaceSystem && !fromFile(r.pod) &&
			j.violations(psa.LevelVersion{Level: psa.LevelBaseline, Version: psa.LatestVersion()}, r.pod) != "" {
			v.suspect(unknownDefaults)
		}
		return
	}

	enforced := j.enforcedLevel(r.namespace)
	violations := j.violations(enforced, r.pod)
	if violations == "" {
		return
	}
	if r.existing != nil && j.mayPatch(r) && j.violations(enforced, r.existing) == "" {
		// The live mirror shows that mutation brings the pod into line.
		return
	}
	origin := "by its label"
	if !labelled {
		origin = "by the cluster's default"
	}
	refusal := Refusal{cause.PodSecurity, objectOf("Namespace", &r.namespace.ObjectMeta),
		fmt.Sprintf("namespace %s enforces Pod Security %s %s, and the pod violates it (%s)", r.namespace.Name, enforced, origin, violations), true}

	switch {
	case known:
	case r.existing != nil && createdUnderLabels(r.existing, r.namespace) && j.violations(enforced, r.existing) != "":
		// Only an exemption can have let the live mirror in.
		return
	case r.namespace.Name != metav1.NamespaceSystem || fromFile(r.pod):
	case r.existing != nil && (fromTalos(r.pod) || fromTalos(r.existing)):
		// Nothing is amiss, and Talos most likely exempts the namespace.
		return
	default:
		refusal.Reason += ", unless the API server exempts the namespace, as it does by default on Talos"
		refusal.Certain = false
	}
	v.refuse(refusal)
}

func fromFile(pod *corev1.Pod) bool { return pod.Annotations[sourceAnnotation] == fileSource }

func fromTalos(pod *corev1.Pod) bool {
	_, versioned := pod.Annotations[talosVersionAnnotation]
	return versioned || pod.Annotations[sourceAnnotation] == talosSource
}

func (d *PodSecurityDefaults) exempts(r request) bool {
	runtimeClass := r.pod.Spec.RuntimeClassName
	return slices.Contains(d.ExemptNamespaces, r.namespace.Name) ||
		(len(d.ExemptUsers) > 0 && slices.Contains(d.ExemptUsers, "system:node:"+r.pod.Spec.NodeName)) ||
		(runtimeClass != nil && slices.Contains(d.ExemptRuntimeClasses, *runtimeClass))
}

// enforcedLevel drops the parsers' errors because, like the server, it uses
// the strictest value that they return in place of a bad one.
func (j *Judge) enforcedLevel(namespace *corev1.Namespace) psa.LevelVersion {
	level, version := string(psa.LevelPrivileged), psa.VersionLatest
	if j.podSecurity != nil {
		level, version = cmp.Or(j.podSecurity.Enforce, level), cmp.Or(j.podSecurity.EnforceVersion, version)
	}
	if label, ok := namespace.Labels[psa.EnforceLevelLabel]; ok {
		level = label
	}
	if label, ok := namespace.Labels[psa.EnforceVersionLabel]; ok {
		version = label
	}
	var enforced psa.LevelVersion
	enforced.Level, _ = psa.ParseLevel(level)
	enforced.Version, _ = psa.ParseVersion(version)
	return enforced
}

// violations names the checks that pod fails, or is empty.
func (j *Judge) violations(enforced psa.LevelVersion, pod *corev1.Pod) string {
	if enforced.Level == psa.LevelPrivileged {
		return ""
	}
	// The library knows checks that an older server does not.
	if server := psa.MajorMinorVersion(1, j.minor); server.Older(enforced.Version) {
		enforced.Version = server
	}
	spec := pod.Spec
	// A volume without a source becomes an emptyDir, which every level allows.
	spec.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), func(volume corev1.Volume) bool {
		return volume.VolumeSource == corev1.VolumeSource{}
	})
	result := policy.AggregateCheckResults(podSecurityChecks().EvaluatePod(enforced, &pod.ObjectMeta, &spec))
	return result.ForbiddenReason()
}

// createdUnderLabels reports whether the namespace's managed fields prove that
// its enforce labels are older than mirror.
func createdUnderLabels(mirror *corev1.Pod, namespace *corev1.Namespace) bool {
	proven := false
	for _, entry := range namespace.ManagedFields {
		if !ownsEnforceLabel(entry) {
			continue
		}
		if entry.Time == nil || !entry.Time.Before(&mirror.CreationTimestamp) {
			return false
		}
		proven = true
	}
	return proven
}

// ownsEnforceLabel matches the version label too, which extends the level's name.
func ownsEnforceLabel(entry metav1.ManagedFieldsEntry) bool {
	return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+psa.EnforceLevelLabel))
}
