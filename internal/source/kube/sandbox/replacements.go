package sandbox

import (
	"cmp"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// goneLifetime spans the gap between two pods of a CronJob that runs each minute.
const goneLifetime = 90 * time.Second

// gone reports that it has lately ended without getting past its failure.
func (p *pod) gone(now time.Time) bool {
	return p.ended && !p.stuck() && p.failedWithin(goneLifetime, now)
}

// A series is the pods that fail in one way on one node, or in one workload.
type series struct {
	cause.Diagnosis
	node, namespace string
	owner           state.Owner
}

func (p *pod) series() []series {
	spec := p.spec.Value()
	all := []series{{Diagnosis: p.failure.Diagnosis, node: spec.node}}
	if spec.owner != (state.Owner{}) {
		all = append(all, series{Diagnosis: p.failure.Diagnosis, namespace: p.namespace, owner: spec.owner})
	}
	return all
}

// linkReplacements dates a pod from an earlier one that is gone, if it has taken
// over that one's failure. Pods that are replaced each minute are never old
// themselves. Pods that failed side by side, and were deleted, leave nothing.
func linkReplacements(pods []*pod, now time.Time) {
	first := map[series]*pod{}
	for _, p := range pods {
		if !p.gone(now) {
			continue
		}
		for _, s := range p.series() {
			if first[s] == nil || p.failedAt.Before(first[s].failedAt) {
				first[s] = p
			}
		}
	}
	for _, p := range pods {
		if len(first) == 0 || !p.failing() || !p.inherited.IsZero() {
			continue
		}
		for _, s := range p.series() {
			if replaced := first[s]; replaced != nil && replaced.failedAt.Before(p.firstFailedAt) {
				p.inherited = cmp.Or(replaced.inherited, replaced.firstFailedAt)
			}
		}
	}
}
