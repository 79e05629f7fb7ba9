package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

const orderDecides = ", in some of the orders in which the API server may apply the LimitRanges"

// judgeResources tries the pod under everything that the LimitRanges can
// inject. Quotas are judged here too, because they see the injected values.
func (j *Judge) judgeResources(r request) (byLimitRanges, byQuotas []Refusal) {
	limitRanges, quotas := j.limitRanges[r.namespace.Name], j.quotas[r.namespace.Name]
	if len(limitRanges) == 0 && len(quotas) == 0 {
		return nil, nil
	}
	sent := j.decode(r)
	injections, complete := possibleInjections(limitRanges, &sent.Spec)
	patched := j.patchedResources(r)
	outcomes := make([][]Refusal, len(injections))
	for i, injected := range injections {
		pod := j.mutate(sent, injected, patched)
		var v Verdict
		invalid := pod.validate(&v)
		for _, limitRange := range limitRanges {
			pod.checkConstraints(&v, limitRange, invalid)
		}
		for _, quota := range quotas {
			pod.checkQuota(&v, quota, r.existing)
		}
		outcomes[i] = v.Refusals
	}

	byLimitRanges = combine(outcomes, cause.LimitRange, complete)
	byQuotas = combine(outcomes, cause.ResourceQuota, complete)
	if complete && !slices.ContainsFunc(outcomes, func(o []Refusal) bool { return len(o) == 0 }) {
		shareCertainty(byLimitRanges, byQuotas)
	}
	return byLimitRanges, byQuotas
}

// combine merges one cause's refusals across outcomes. A refusal is certain
// when it comes in all of them.
func combine(outcomes [][]Refusal, why finding.Cause, complete bool) []Refusal {
	var merged []Refusal
	var counts []int
	refused := 0
	for _, outcome := range outcomes {
		hit := false
		for _, refusal := range outcome {
			if refusal.Cause != why {
				continue
			}
			hit = true
			if i := slices.IndexFunc(merged, refusal.repeats); i >= 0 {
				counts[i]++
			} else {
				merged, counts = append(merged, refusal), append(counts, 1)
			}
		}
		if hit {
			refused++
		}
	}
	for i := range merged {
		if merged[i].Certain = counts[i] == len(outcomes); !merged[i].Certain {
			merged[i].Reason += orderDecides
		}
	}
	if complete && refused == len(outcomes) {
		shareCertainty(merged)
	}
	return merged
}

// shareCertainty is for refusals that between them cover every order. If none
// does so alone, the order decides only which of them is to blame.
func shareCertainty(groups ...[]Refusal) {
	for _, group := range groups {
		if slices.ContainsFunc(group, func(r Refusal) bool { return r.Certain }) {
			return
		}
	}
	for _, group := range groups {
		for i := range group {
			group[i].Certain = true
			group[i].Reason += "; it is refused in the other orders too"
		}
	}
}

// mutatedPod is a pod as validation and the later plugins see it.
type mutatedPod struct {
	*corev1.Pod
	// sent is the same pod before injection.
	sent     *corev1.Pod
	injected injection
}

// injector returns the LimitRange that filled s in the named container, or in
// any container if the name is empty. It is nil if the pod set the value.
func (p mutatedPod) injector(container string, s slot) *corev1.LimitRange {
	for sent := range containers(&p.sent.Spec) {
		if _, set := s.bound.of(&sent.Resources)[s.resource]; !set && (container == "" || container == sent.Name) {
			return p.injected[s].from
		}
	}
	return nil
}
