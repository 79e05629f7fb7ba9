package explain

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/collector/staticpod"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Findings returns one finding for each problem, cause, subject and plugin
// seen so far: the worst first, and causes before symptoms.
func (e *Explainer) Findings() []finding.Finding {
	tallies := maps.Clone(e.tallies)
	fold(tallies, isVaguer)
	fold(tallies, isSymptomOf)
	findings := make([]finding.Finding, 0, len(tallies))
	depths, places := map[finding.Labels]int{}, map[finding.Problem]int{}
	for key, t := range tallies {
		f := t.finding(key, e.sawStart, e.recovered.covers(key, t))
		e.blameLimitRange(&f, t.target)
		findings, depths[f.Labels] = append(findings, f), depth(f, t)
		if place, found := places[f.Problem]; depths[f.Labels] == ofMachine && (!found || t.place < place) {
			places[f.Problem] = t.place
		}
	}
	findings = collector.Catalogue.Merge(findings)
	slices.SortStableFunc(findings, func(a, b finding.Finding) int {
		order := cmp.Or(a.Severity.Compare(b.Severity), depths[b.Labels]-depths[a.Labels])
		switch {
		case order != 0:
			return order
		case a.Problem == b.Problem:
			return rank(a) - rank(b)
		case depths[a.Labels] == ofMachine:
			return places[a.Problem] - places[b.Problem] // one sets off the next
		}
		return 0
	})
	link(findings)
	return findings
}

// How near a finding is to a root cause.
const (
	withoutCause = iota
	ofSymptom
	ofProgram
	ofMachine
)

func depth(f finding.Finding, t *tally) int {
	switch {
	case f.Cause == cause.ImagePullPending, f.Cause == cause.KernelPanic:
		return ofSymptom
	case !t.hasCause:
		return withoutCause
	case f.Cause != finding.Unknown && slices.Contains(check.Symptoms, f.Cause):
		return ofSymptom
	case slices.Contains(machineFamilies, collector.Catalogue.Find(f.Problem).Family):
		return ofMachine
	}
	return ofProgram
}

// machineFamilies are faults of what every program on a node runs on.
var machineFamilies = []cause.Family{cause.DiskMessage, cause.FilesystemMessage, cause.MemoryMessage, cause.KernelMessage, cause.NICMessage, cause.StorageMessage}

func rank(f finding.Finding) int {
	return cause.Line{Family: collector.Catalogue.Find(f.Problem).Family, Cause: f.Cause}.Rank()
}

// link applies the links of the checks to a cluster of which only the nodes'
// names are known, so only those hold that the findings prove by themselves.
func link(findings []finding.Finding) {
	talos := &state.Talos{}
	for _, f := range findings {
		talos.Nodes = append(talos.Nodes, &state.TalosNode{Name: f.Node})
	}
	collector.Catalogue.Link(state.Join(time.Time{}, &state.Kubernetes{}, talos, &config.Config{}), findings)
	for i := range findings {
		// What a healthy cluster logs too explains nothing.
		if f := &findings[i]; f.Root != nil && f.Root.Severity == finding.Info {
			f.Root = nil
		}
	}
	finding.Identify(findings)
}

// fold adds each tally to the one other that it belongs to, if there is just one.
func fold(tallies map[tallyKey]*tally, belongs func(key, to tallyKey, t, other *tally) bool) {
	keys := slices.SortedFunc(maps.Keys(tallies), func(a, b tallyKey) int {
		return cmp.Or(cmp.Compare(a.subject, b.subject), cmp.Compare(a.cause, b.cause), cmp.Compare(a.plugin, b.plugin))
	})
	byProblem := map[finding.Problem][]tallyKey{}
	for _, key := range keys {
		byProblem[key.problem] = append(byProblem[key.problem], key)
	}
	for _, key := range keys {
		t := tallies[key]
		if t.hasCause && key.subject != "" {
			continue
		}
		var into []tallyKey
		for _, to := range byProblem[key.problem] {
			if other := tallies[to]; other != nil && belongs(key, to, t, other) {
				into = append(into, to)
			}
		}
		if len(into) == 1 {
			tallies[into[0]] = tallies[into[0]].with(t)
			delete(tallies, key)
		}
	}
}

// Only some wordings of a failure name its plugin or its subject.
func isVaguer(key, to tallyKey, _, _ *tally) bool {
	return key != to && key.cause == to.cause && cmp.Or(key.plugin, to.plugin) == to.plugin && cmp.Or(key.subject, to.subject) == to.subject
}

func isSymptomOf(key, to tallyKey, t, other *tally) bool {
	return !t.hasCause && other.hasCause && (key.subject == to.subject || key.subject == "" || to.subject == "")
}

// blameLimitRange names the LimitRange that the text shows in the namespace of a
// mirror pod which is refused as a LimitRange refuses it.
func (e *Explainer) blameLimitRange(f *finding.Finding, pod finding.Target) {
	inNamespace := slices.DeleteFunc(slices.Clone(e.limitRanges.list), func(ref string) bool {
		return !strings.HasPrefix(ref, finding.ObjectRef("LimitRange", pod.Namespace, ""))
	})
	if f.Problem != staticpod.MirrorPodMissing.ID || len(inNamespace) != 1 {
		return
	}
	switch f.Cause {
	case cause.LimitRange:
		f.Culprit = inNamespace[0]
	case finding.Unknown:
		f.Evidence = append(f.Evidence, "The text shows "+inNamespace[0]+", which may refuse the mirror pod. The kubelet's log tells.")
	}
}
