package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// validate finds injected values that make the pod invalid, which is the one
// refusal whose message does not mention a LimitRange. It returns the
// resources concerned. What is invalid without injection is passed over: the
// kubelet would not run that pod at all.
func (p mutatedPod) validate(v *Verdict) (invalid []corev1.ResourceName) {
	blame := func(container string, s slot, fault string) {
		injector := p.injector(container, s)
		if injector == nil {
			return
		}
		target := ""
		if container != "" {
			target = " into container " + container
		}
		value := p.injected[s].value
		invalid = append(invalid, s.resource)
		v.refuse(limitRangeRefusal(injector, fmt.Sprintf("LimitRange %s injects %s %s of %s%s, %s",
			injector.Name, withArticle(s.resource), s.bound, &value, target, fault)))
	}
	for container := range containers(&p.Spec) {
		for _, name := range sortedNames(container.Resources.Requests) {
			validateContainerResource(&container.Resources, name, func(b bound, fault string) {
				blame(container.Name, slot{name, b}, fault)
			})
		}
	}
	if p.Spec.Resources != nil {
		p.validatePodLevel(blame)
	}
	return invalid
}

// validateContainerResource reports each side of a resource that has a part in
// a fault. Whatever has a limit also has a request by now.
func validateContainerResource(resources *corev1.ResourceRequirements, name corev1.ResourceName, fault func(bound, string)) {
	request := resources.Requests[name]
	limit, limited := resources.Limits[name]
	exact := isHugePages(name) || isExtended(name)
	switch {
	case exact && !limited:
		fault(requestBound, "and that resource needs an equal limit")
	case exact && request.Cmp(limit) != 0:
		fault(limitBound, fmt.Sprintf("which must equal its request of %s", &request))
		fault(requestBound, fmt.Sprintf("which must equal its limit of %s", &limit))
	case limited && request.Cmp(limit) > 0:
		fault(limitBound, fmt.Sprintf("below its request of %s", &request))
		fault(requestBound, fmt.Sprintf("above its limit of %s", &limit))
	}
	for _, b := range bounds {
		if value, set := b.of(resources)[name]; set {
			if text := quantityFault(name, value); text != "" {
				fault(b, text)
			}
		}
	}
	if isHugePages(name) && !slices.ContainsFunc(sortedNames(resources.Requests), isCPUOrMemory) {
		fault(limitBound, "and huge pages need a CPU or memory value beside them")
	}
}

// quantityFault covers what a LimitRange may hold and a container may not.
func quantityFault(name corev1.ResourceName, value resource.Quantity) string {
	switch {
	case value.Sign() < 0:
		return "which is negative"
	case isExtended(name) && value.MilliValue()%1000 != 0:
		return "which is not a whole number"
	case isHugePages(name):
		page, err := resource.ParseQuantity(strings.TrimPrefix(string(name), corev1.ResourceHugePagesPrefix))
		if err != nil || page.Sign() <= 0 || value.Value()%page.Value() != 0 {
			return "which is not a whole number of pages"
		}
	}
	return ""
}

func (p mutatedPod) validatePodLevel(blame func(container string, s slot, fault string)) {
	own := p.Spec.Resources
	totals := podresource.AggregateContainerRequests(p.Pod, podresource.PodResourcesOptions{})
	for _, name := range sortedNames(totals) {
		total := totals[name]
		for _, b := range bounds {
			if allowed, set := b.of(own)[name]; set && total.Cmp(allowed) > 0 {
				blame("", slot{name, requestBound},
					fmt.Sprintf("so the containers request %s, above the pod-level %s of %s", &total, b, &allowed))
			}
		}
	}
	// The server does not hold init containers to the pod's limit.
	for i := range p.Spec.Containers {
		container := &p.Spec.Containers[i]
		for _, name := range sortedNames(own.Limits) {
			allowed := own.Limits[name]
			if limit, set := container.Resources.Limits[name]; set && limit.Cmp(allowed) > 0 {
				blame(container.Name, slot{name, limitBound}, fmt.Sprintf("above the pod-level limit of %s", &allowed))
			}
		}
	}
}

func limitRangeRefusal(limitRange *corev1.LimitRange, reason string) Refusal {
	return Refusal{cause.LimitRange, objectOf("LimitRange", &limitRange.ObjectMeta), reason, true}
}

func sortedNames(list corev1.ResourceList) []corev1.ResourceName {
	if len(list) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(list))
}

func withArticle(name corev1.ResourceName) string {
	if strings.IndexAny(string(name), "aeiou") == 0 {
		return "an " + string(name)
	}
	return "a " + string(name)
}
