package admission

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
)

// A breach is a constraint that a container or a pod does not meet.
type breach struct {
	resource corev1.ResourceName
	// rule and found complete "LimitRange x ... for each container, but c ...".
	rule, found string
	// offending are the values at fault; none when one is absent.
	offending []bound
}

// checkConstraints blames limitRange for each constraint of its that the pod
// breaks, and with it any other LimitRange that injected the offending value.
func (p mutatedPod) checkConstraints(v *Verdict, limitRange *corev1.LimitRange, invalid []corev1.ResourceName) {
	for i := range limitRange.Spec.Limits {
		switch item := &limitRange.Spec.Limits[i]; item.Type {
		case corev1.LimitTypeContainer:
			for container := range containers(&p.Spec) {
				for _, b := range breaches(item, &container.Resources) {
					p.blameBreach(v, limitRange, container.Name, b, invalid)
				}
			}
		case corev1.LimitTypePod:
			for _, b := range breaches(item, p.totals()) {
				p.blameBreach(v, limitRange, "", b, invalid)
			}
		}
	}
}

// blameBreach takes an empty container name for the whole pod.
func (p mutatedPod) blameBreach(v *Verdict, limitRange *corev1.LimitRange, container string, b breach, invalid []corev1.ResourceName) {
	scope, subject := "container", "container "+container
	if container == "" {
		scope, subject = "pod", "the pod"
	}
	reason := fmt.Sprintf("LimitRange %s %s per %s, but %s %s", limitRange.Name, b.rule, scope, subject, b.found)
	culprits := []*corev1.LimitRange{limitRange}
	var origins []string
	for _, side := range b.offending {
		s := slot{b.resource, side}
		injector := p.injector(container, s)
		if injector == nil || (container == "" && p.setAtPodLevel(s)) {
			continue
		}
		if slices.Contains(invalid, b.resource) {
			// The injector is already blamed, and this value goes when it is fixed.
			return
		}
		origins = append(origins, injectedBy(container != "", side, injector))
		culprits = append(culprits, injector)
	}
	if len(origins) > 0 {
		reason += " (" + strings.Join(origins, ", and ") + ")"
	}
	for _, culprit := range culprits {
		v.refuse(limitRangeRefusal(culprit, reason))
	}
}

func injectedBy(whole bool, side bound, injector *corev1.LimitRange) string {
	if whole {
		return fmt.Sprintf("the %s comes from LimitRange %s", side, injector.Name)
	}
	return fmt.Sprintf("counting %ss from LimitRange %s", side, injector.Name)
}

func (p mutatedPod) setAtPodLevel(s slot) bool {
	if p.sent.Spec.Resources == nil || !isCPUOrMemory(s.resource) {
		return false
	}
	_, set := s.bound.of(p.sent.Spec.Resources)[s.resource]
	return set
}

// totals is what a Pod item constrains. Unlike a quota, it leaves out the
// overhead and pod-level huge pages.
func (p mutatedPod) totals() *corev1.ResourceRequirements {
	totals := &corev1.ResourceRequirements{
		Requests: podresource.AggregateContainerRequests(p.Pod, podresource.PodResourcesOptions{}),
		Limits:   podresource.AggregateContainerLimits(p.Pod, podresource.PodResourcesOptions{}),
	}
	if p.Spec.Resources != nil {
		for _, b := range bounds {
			for name, value := range b.of(p.Spec.Resources) {
				if isCPUOrMemory(name) {
					b.of(totals)[name] = value
				}
			}
		}
	}
	return totals
}

func breaches(item *corev1.LimitRangeItem, resources *corev1.ResourceRequirements) []breach {
	var all []breach
	for _, name := range sortedNames(item.Min) {
		least := item.Min[name]
		if b, broken := outside(resources, name, least, -1, requestBound); broken {
			b.rule = fmt.Sprintf("requires at least %s of %s", &least, name)
			all = append(all, b)
		}
	}
	for _, name := range sortedNames(item.Max) {
		most := item.Max[name]
		if b, broken := outside(resources, name, most, +1, limitBound); broken {
			b.rule = fmt.Sprintf("allows at most %s of %s", &most, name)
			all = append(all, b)
		}
	}
	for _, name := range sortedNames(item.MaxLimitRequestRatio) {
		most := item.MaxLimitRequestRatio[name]
		if b, broken := aboveRatio(resources, name, most); broken {
			b.rule = fmt.Sprintf("allows %s limit of at most %g times the request", withArticle(name), most.AsApproximateFloat64())
			all = append(all, b)
		}
	}
	return all
}

// outside checks that neither value lies beyond edge in the given direction,
// and that the required one is set.
func outside(resources *corev1.ResourceRequirements, name corev1.ResourceName, edge resource.Quantity, direction int, required bound) (breach, bool) {
	if _, set := required.of(resources)[name]; !set {
		return breach{resource: name, found: fmt.Sprintf("sets no %s", required)}, true
	}
	// The request comes first: if it is too large, no limit would help.
	for _, side := range bounds {
		if value, set := side.of(resources)[name]; set && value.Cmp(edge.DeepCopy()) == direction {
			return breach{resource: name, found: fmt.Sprintf("has a %s of %s", side, &value), offending: []bound{side}}, true
		}
	}
	return breach{}, false
}

func aboveRatio(resources *corev1.ResourceRequirements, name corev1.ResourceName, most resource.Quantity) (breach, bool) {
	for _, side := range bounds {
		switch value, set := side.of(resources)[name]; {
		case !set:
			return breach{resource: name, found: fmt.Sprintf("sets no %s", side)}, true
		case value.IsZero():
			return breach{resource: name, found: fmt.Sprintf("has a %s of 0", side), offending: []bound{side}}, true
		}
	}
	request, limit := resources.Requests[name], resources.Limits[name]
	// The server divides in floating point, and its rounding decides a tie.
	scale := resource.Milli
	if max(request.Value(), limit.Value()) > resource.MaxMilliValue {
		scale = 0
	}
	ratio := float64(limit.ScaledValue(scale)) / float64(request.ScaledValue(scale))
	if most.Value() > resource.MaxMilliValue || ratio*1000 <= float64(most.MilliValue()) {
		return breach{}, false
	}
	return breach{resource: name, found: fmt.Sprintf("has a limit of %s for a request of %s", &limit, &request), offending: bounds[:]}, true
}
