package admission_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/admission"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

const (
	defaultCases = 300
	batchSize    = 100
	// exemptEvery says which namespaces Pod Security exempts.
	exemptEvery = 25
)

var (
	cases = flag.Int("cases", defaultCases, "how many cases to generate")
	seed  = flag.Uint64("seed", 1, "the generator's seed")
)

// Tallies other than the kinds of answer.
const (
	fromMirror      = "(judged from a live mirror)"
	afterInjection  = "(judged from a live mirror with injected values)"
	mayByOrder      = "(may be refused: the order of LimitRanges decides)"
	mayByConditions = "(may be refused: matchConditions decide)"
)

func TestAgainstTheAPIServer(t *testing.T) {
	var exempt []string
	for i := 0; i < *cases; i += exemptEvery {
		exempt = append(exempt, caseNamespace(i))
	}
	s := startServer(t, exempt)
	t.Logf("Kubernetes 1.%d", s.minor)
	t.Run("references", func(t *testing.T) { testReferences(t, s) })
	t.Run("control plane", func(t *testing.T) { testControlPlane(t, s) })
	t.Run("patching webhook", func(t *testing.T) { testPatchingWebhook(t, s) })
	t.Run("generated", func(t *testing.T) { testGenerated(t, s) })
}

type tally struct {
	sync.Mutex
	counts map[string]int
}

func (t *tally) add(kind string) {
	t.Lock()
	defer t.Unlock()
	t.counts[kind]++
}

func testGenerated(t *testing.T, s *server) {
	ctx := t.Context()
	g := generator{rand.New(rand.NewPCG(*seed, math.MaxUint64))}
	celPolicies := s.installCELPolicies(t, g)
	seen := &tally{counts: map[string]int{}}

	for first := 0; first < *cases && !t.Failed(); first += batchSize {
		var batch []*testCase
		for i := first; i < min(first+batchSize, *cases); i++ {
			batch = append(batch, newCase(*seed, i))
		}
		each(t, batch, func(c *testCase) error { return c.createEarlierPolicies(ctx, s) })
		s.settle(t)
		each(t, batch, func(c *testCase) error { return c.createPolicies(ctx, s) })

		// The default class comes and goes, between a mirror and its successor.
		checkDeleted(t, s.SchedulingV1().PriorityClasses().Delete(ctx, defaultClass, atOnce))
		if first/batchSize%2 == 0 {
			class := &schedulingv1.PriorityClass{ObjectMeta: named("", defaultClass), Value: 10, GlobalDefault: true}
			check(t, errOnly(s.SchedulingV1().PriorityClasses().Create(ctx, class, create)))
		}
		mutating, validating := g.webhooks(true), g.webhooks(false)
		s.putWebhooks(t, "mutating", true, mutating)
		s.putWebhooks(t, "validating", false, validating)
		s.settle(t)

		policies := admission.Policies{
			PriorityClasses: s.priorityClasses(t), Webhooks: slices.Concat(mutating, validating), CELPolicies: celPolicies,
			PodSecurity: &s.podSecurity, KubernetesMinor: s.minor,
		}
		for _, c := range batch {
			if c.namespace != nil {
				policies.Namespaces = append(policies.Namespaces, c.namespace)
			}
			policies.LimitRanges = append(policies.LimitRanges, c.limitRanges...)
			policies.ResourceQuotas = append(policies.ResourceQuotas, c.quotas...)
		}
		judgeBatch(t, s, admission.NewJudge(policies), batch, seen)
	}
	checkTallies(t, s, seen.counts)
}

func judgeBatch(t *testing.T, s *server, judge *admission.Judge, batch []*testCase, seen *tally) {
	var trials []*trial
	for _, c := range batch {
		trials = append(trials, newTrial(t, judge, c, seen))
	}
	each(t, trials, func(tr *trial) error {
		seen.add(tr.ask(t, s))
		return nil
	})
	// The server's order is that of a Go map: a random rotation of the order of
	// creation. Creating the LimitRanges anew reaches the other permutations.
	for round := 0; !t.Failed(); round++ {
		if trials = slices.DeleteFunc(trials, (*trial).settled); len(trials) == 0 {
			return
		}
		if round == 40 {
			trials[0].fail(t, fmt.Errorf("the order of LimitRanges never changed the answer: %s", describe(trials[0].verdict)))
		}
		each(t, trials, func(tr *trial) error {
			shuffled := slices.Clone(tr.LimitRanges)
			tr.g.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
			return tr.replaceLimitRanges(t.Context(), s, shuffled)
		})
		s.settle(t)
		each(t, trials, func(tr *trial) error {
			tr.ask(t, s)
			return nil
		})
	}
}

// A trial holds a case's verdict against the server's answers.
type trial struct {
	*testCase
	verdict admission.Verdict
	// byOrder is set when the verdict is "may be refused" for the order of
	// LimitRanges alone. The server must then both admit and refuse the pod.
	byOrder, sawAdmitted, sawRefused bool
}

func newTrial(t *testing.T, judge *admission.Judge, c *testCase, seen *tally) *trial {
	tr := &trial{testCase: c}
	pod, slim := c.Pod, admission.Slim(c.Pod)
	var slimMirror *corev1.Pod
	if c.Mirror != nil {
		slimMirror = admission.Slim(c.Mirror)
		pod, slim = admission.BeforeAdmission(c.Mirror), admission.BeforeAdmission(slimMirror)
		seen.add(fromMirror)
		if metav1.HasAnnotation(c.Mirror.ObjectMeta, "kubernetes.io/limit-ranger") {
			seen.add(afterInjection)
		}
	}
	tr.verdict = judge.Judge(slim, slimMirror)
	if whole := judge.Judge(pod, c.Mirror); describe(whole) != describe(tr.verdict) {
		tr.fail(t, fmt.Errorf("slimming changes the verdict from%s\nto%s", describe(whole), describe(tr.verdict)))
	}
	if strings.Contains(slim.String()+slimMirror.String(), secret) {
		tr.fail(t, fmt.Errorf("slimming keeps a secret: %s", slim))
	}

	if blamed, refused := tr.verdict.Blame(); refused && !blamed.Certain {
		if slices.ContainsFunc(tr.verdict.Refusals, func(r admission.Refusal) bool { return r.Cause == cause.AdmissionWebhook }) {
			seen.add(mayByConditions)
		} else if len(tr.verdict.Suspects) == 0 {
			tr.byOrder = true
			seen.add(mayByOrder)
		}
	}
	return tr
}

// ask returns the kind of the server's first answer. With several LimitRanges
// it asks again, since each request draws a new order.
func (tr *trial) ask(t *testing.T, s *server) (first string) {
	const severalOrders, mostOrders = 8, 24
	for try := range mostOrders {
		refusal := s.dryRun(t.Context(), tr.Pod)
		kind, err := compare(tr.verdict, refusal, tr.limitRanges)
		if try == 0 {
			first = kind
		}
		if err != nil {
			tr.fail(t, err)
			break
		}
		tr.sawAdmitted, tr.sawRefused = tr.sawAdmitted || refusal == nil, tr.sawRefused || refusal != nil
		if len(tr.LimitRanges) < 2 || (try+1 >= severalOrders && tr.settled()) {
			break
		}
	}
	return first
}

func (tr *trial) settled() bool { return !tr.byOrder || (tr.sawAdmitted && tr.sawRefused) }

func (tr *trial) fail(t *testing.T, err error) {
	input, _ := json.Marshal(tr.testCase)
	t.Errorf("seed %d, %s: %v\ninput: %s", *seed, tr.Pod.Namespace, err, input)
}

// checkTallies fails a generator that has stopped reaching what it is for.
func checkTallies(t *testing.T, s *server, counts map[string]int) {
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%6d  %s", counts[kind], kind)
	}
	if t.Failed() || *cases < defaultCases {
		return
	}
	for _, answer := range answers {
		if counts[answer.kind] == 0 && s.minor >= answer.since {
			t.Errorf("no case drew the answer %q; another seed or more cases may", answer.kind)
		}
	}
	for kind, percent := range map[string]struct{ least, most float64 }{
		admitted: {25, 60}, fromMirror: {10, 100}, afterInjection: {4, 100}, mayByOrder: {0.1, 5},
	} {
		if got := 100 * float64(counts[kind]) / float64(*cases); got < percent.least || got > percent.most {
			t.Errorf("%s: %.1f%% of the cases, want %g%% to %g%%", kind, got, percent.least, percent.most)
		}
	}
}
