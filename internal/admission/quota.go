package admission

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// podObjects counts finished pods too, which corev1.ResourcePods does not.
const podObjects corev1.ResourceName = "count/pods"

// checkQuota reads the quota's status, as the server does: a quota is not
// enforced until its controller has filled that in.
func (p mutatedPod) checkQuota(v *Verdict, quota *corev1.ResourceQuota, existing *corev1.Pod) {
	if !inScope(quota, p.Pod) {
		return
	}
	if existing != nil && !inScope(quota, existing) {
		existing = nil
	}
	names := slices.DeleteFunc(sortedNames(quota.Status.Hard), func(name corev1.ResourceName) bool {
		_, compute := quotaSlot(name)
		return !compute && name != corev1.ResourcePods && name != podObjects
	})
	fault := p.unspecified(names)
	if fault == "" {
		fault = uncounted(quota, names)
	}
	if fault == "" {
		fault = p.exceeded(quota, names, existing)
	}
	if fault != "" {
		v.refuse(Refusal{cause.ResourceQuota, objectOf("ResourceQuota", &quota.ObjectMeta),
			fmt.Sprintf("ResourceQuota %s %s", quota.Name, fault), true})
	}
}

// quotaSlot returns the value of a pod that a quota's resource name sums.
func quotaSlot(name corev1.ResourceName) (slot, bool) {
	standard := func(name corev1.ResourceName) bool {
		return isCPUOrMemory(name) || name == corev1.ResourceEphemeralStorage
	}
	if rest, ok := strings.CutPrefix(string(name), "limits."); ok {
		name = corev1.ResourceName(rest)
		return slot{name, limitBound}, standard(name)
	}
	rest, prefixed := strings.CutPrefix(string(name), corev1.DefaultResourceRequestsPrefix)
	name = corev1.ResourceName(rest)
	return slot{name, requestBound}, standard(name) || isHugePages(name) || (prefixed && isExtended(name))
}

func (p mutatedPod) unspecified(names []corev1.ResourceName) string {
	if podresource.IsPodLevelResourcesSet(p.Pod) {
		return ""
	}
	for container := range containers(&p.Spec) {
		var missing []string
		for _, name := range names {
			s, _ := quotaSlot(name)
			if _, set := s.bound.of(&container.Resources)[s.resource]; !set && isCPUOrMemory(s.resource) {
				missing = append(missing, string(name))
			}
		}
		if len(missing) > 0 {
			return fmt.Sprintf("requires every container to specify %s, and container %s does not", strings.Join(missing, ", "), container.Name)
		}
	}
	return ""
}

func uncounted(quota *corev1.ResourceQuota, names []corev1.ResourceName) string {
	for _, name := range names {
		if _, counted := quota.Status.Used[name]; !counted {
			return fmt.Sprintf("admits no pod until the controller manager has counted its use of %s", name)
		}
	}
	return ""
}

func (p mutatedPod) exceeded(quota *corev1.ResourceQuota, names []corev1.ResourceName, existing *corev1.Pod) string {
	needs := usageOf(p.Pod)
	var freed usage
	if existing != nil {
		freed = usageOf(existing)
	}
	for _, name := range names {
		needed, hard := needs.of(name), quota.Status.Hard[name].DeepCopy()
		others := quota.Status.Used[name].DeepCopy()
		if others.Sub(freed.of(name)); others.Sign() < 0 {
			others = resource.Quantity{}
		}
		total := others.DeepCopy()
		if total.Add(needed); needed.IsZero() || total.Cmp(hard) <= 0 {
			continue
		}
		fault := fmt.Sprintf("caps %s at %s, other pods use %s, and this pod needs %s", name, &hard, &others, &needed)
		s, _ := quotaSlot(name)
		if injector := p.injector("", s); injector != nil && !p.setAtPodLevel(s) {
			fault += fmt.Sprintf(" (%s)", injectedBy(false, s.bound, injector))
		}
		return fault
	}
	return ""
}

// usage is what one pod is charged. The zero value is that of no pod.
type usage struct {
	objects, running int64
	resources        corev1.ResourceRequirements
}

func usageOf(pod *corev1.Pod) usage {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return usage{objects: 1}
	}
	if pod.Spec.Resources != nil && pod.Spec.Overhead != nil {
		// The helpers add the overhead to pod-level quantities in place.
		pod = pod.DeepCopy()
	}
	return usage{1, 1, corev1.ResourceRequirements{
		Requests: podresource.PodRequests(pod, podresource.PodResourcesOptions{}),
		Limits:   podresource.PodLimits(pod, podresource.PodResourcesOptions{}),
	}}
}

func (u usage) of(name corev1.ResourceName) resource.Quantity {
	switch name {
	case podObjects:
		return *resource.NewQuantity(u.objects, resource.DecimalSI)
	case corev1.ResourcePods:
		return *resource.NewQuantity(u.running, resource.DecimalSI)
	}
	s, _ := quotaSlot(name)
	return s.bound.of(&u.resources)[s.resource].DeepCopy()
}
