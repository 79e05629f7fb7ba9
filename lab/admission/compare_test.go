package admission_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

const (
	admitted    = "admitted"
	byCELPolicy = "CEL policy (a suspect)"
)

// An answer is one kind of refusal by the server. The first group of its
// pattern, if there is one, is the culprit's name.
type answer struct {
	kind    string
	cause   finding.Cause
	pattern *regexp.Regexp
	// since is the first minor release that gives it.
	since int
}

var answers = []answer{
	{"namespace missing", cause.NamespaceMissing, regexp.MustCompile(`^namespaces "(.+)" not found`), 0},
	{"namespace terminating", cause.NamespaceMissing, regexp.MustCompile(`in namespace (\S+) because it is being terminated`), 0},
	{"forbidden reference", cause.ForbiddenReference, regexp.MustCompile(`a mirror pod may not|can not create pods that reference`), 0},
	{"PriorityClass missing", cause.PriorityClass, regexp.MustCompile(`no PriorityClass with name (\S+) was found`), 0},
	{"priority disagrees", cause.PriorityClass, regexp.MustCompile(`priority admission controller computed`), 0},
	{"webhook without a backend", cause.AdmissionWebhook, regexp.MustCompile(`failed calling webhook "hook\d+\.(\w+)\.example"`), 0},
	{byCELPolicy, "", regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`), celPolicyMinor},
	{"injected value invalid", cause.LimitRange, regexp.MustCompile(`is invalid: \[?spec\.(?:initC|c)ontainers\[\d\]\.resources`), 0},
	{"injected value above pod-level resources", cause.LimitRange, regexp.MustCompile(`is invalid: \[?spec\.resources`), 34},
	{"LimitRange per pod", cause.LimitRange, regexp.MustCompile(`forbidden: \[?[^,]* per Pod is`), 0},
	{"LimitRange min", cause.LimitRange, regexp.MustCompile(`forbidden: \[?minimum \S+ usage per`), 0},
	{"LimitRange max", cause.LimitRange, regexp.MustCompile(`forbidden: \[?maximum \S+ usage per`), 0},
	{"LimitRange ratio", cause.LimitRange, regexp.MustCompile(`max limit to request ratio per`), 0},
	{"Pod Security", cause.PodSecurity, regexp.MustCompile(`violates PodSecurity`), 0},
	{"quota: must specify", cause.ResourceQuota, regexp.MustCompile(`failed quota: (\S+): must specify`), 0},
	{"quota: status unknown", cause.ResourceQuota, regexp.MustCompile(`status unknown for quota: (\S+),`), 0},
	{"quota: exceeded", cause.ResourceQuota, regexp.MustCompile(`exceeded quota: (\S+),`), 0},
}

// compare returns the kind of the server's answer, and an error if the verdict
// disagrees with it. Every suspect in these tests denies whatever it matches.
func compare(verdict admission.Verdict, refusal error, limitRanges []*corev1.LimitRange) (kind string, err error) {
	disagree := func(how string) error {
		return fmt.Errorf("%s\nserver: %v\nverdict: %s", how, refusal, describe(verdict)) //nolint:errorlint // The refusal may be nil.
	}
	suspects := slices.DeleteFunc(slices.Clone(verdict.Suspects), func(o admission.Object) bool { return o.Kind != "ValidatingAdmissionPolicy" })
	blamed, _ := verdict.Blame()
	if refusal == nil {
		if blamed.Certain || len(suspects) > 0 {
			return admitted, disagree("the server admits the pod")
		}
		return admitted, nil
	}
	i := slices.IndexFunc(answers, func(a answer) bool { return a.pattern.MatchString(refusal.Error()) })
	if i < 0 {
		return "", disagree("the server's answer is of no known kind")
	}
	got, culprit := answers[i], ""
	if groups := got.pattern.FindStringSubmatch(refusal.Error()); len(groups) > 1 {
		culprit = groups[1]
	}
	if got.kind == byCELPolicy {
		if !slices.ContainsFunc(suspects, func(o admission.Object) bool { return o.Name == culprit }) {
			return got.kind, disagree("the policy that denied is not a suspect")
		}
		return got.kind, nil
	}
	if !slices.ContainsFunc(possibleFirsts(verdict), func(r admission.Refusal) bool {
		return r.Cause == got.cause && (culprit == "" || r.Culprit.Name == culprit) && holdsConstraint(r, refusal, limitRanges)
	}) {
		return got.kind, disagree("the server's cause or culprit is not the one predicted")
	}
	return got.kind, nil
}

// possibleFirsts are the refusals that the server may meet first: all up to one
// that comes in every order, and the rest of that stage, where order is free.
func possibleFirsts(verdict admission.Verdict) []admission.Refusal {
	refusals := verdict.Refusals
	end := slices.IndexFunc(refusals, func(r admission.Refusal) bool { return r.Certain && !dependsOnOrder(r) })
	if end < 0 {
		return refusals
	}
	for end+1 < len(refusals) && refusals[end+1].Culprit.Kind == refusals[end].Culprit.Kind {
		end++
	}
	return refusals[:end+1]
}

func dependsOnOrder(r admission.Refusal) bool { return strings.Contains(r.Reason, "of the orders") }

var brokenConstraint = regexp.MustCompile(`(?:(minimum|maximum) (\S+) usage|([^\s\[]+) max limit to request ratio) per (\w+) is (\w+)`)

// holdsConstraint reports whether the culprit has the constraint that the
// server quotes. That is as near as its message comes to naming a LimitRange.
func holdsConstraint(r admission.Refusal, refusal error, limitRanges []*corev1.LimitRange) bool {
	groups := brokenConstraint.FindStringSubmatch(refusal.Error())
	if groups == nil {
		return true
	}
	for _, limitRange := range limitRanges {
		for _, item := range limitRange.Spec.Limits {
			lists := map[string]corev1.ResourceList{"minimum": item.Min, "maximum": item.Max, "": item.MaxLimitRequestRatio}
			value, set := lists[groups[1]][corev1.ResourceName(groups[2]+groups[3])]
			if set && limitRange.Name == r.Culprit.Name && string(item.Type) == groups[4] && value.String() == groups[5] {
				return true
			}
		}
	}
	return false
}

func describe(verdict admission.Verdict) string {
	var text strings.Builder
	for _, r := range verdict.Refusals {
		fmt.Fprintf(&text, "\n  %s, %s, certain=%t: %s", r.Cause, r.Culprit, r.Certain, r.Reason)
	}
	fmt.Fprintf(&text, "\n  suspects: %v", verdict.Suspects)
	return text.String()
}
