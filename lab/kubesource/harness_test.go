package kubesource

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
)

// cp is shared. The parallel tests run after those that disturb it.
var cp *controlplane.ControlPlane

var (
	create = metav1.CreateOptions{}
	update = metav1.UpdateOptions{}
	remove = metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
)

func TestMain(m *testing.M) {
	var err error
	cp, err = controlplane.Start(context.Background(), controlplane.Options{})
	if err == nil {
		code := m.Run()
		if err = cp.Close(); err == nil {
			os.Exit(code)
		}
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must fails the test that its result is given, if there was an error.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func userOf(t *testing.T) string { return strings.ToLower(strings.ReplaceAll(t.Name(), "/", "-")) }

// grant gives the test's own user these rules and no others.
func grant(t *testing.T, rules []rbacv1.PolicyRule) {
	t.Helper()
	ctx, user, api := t.Context(), userOf(t), cp.Client.RbacV1()
	// A rule that is new each time shows when the authorizer has caught up.
	marker := fmt.Sprintf("/marker-%d", time.Now().UnixNano())
	meta := metav1.ObjectMeta{Name: user}
	must(api.ClusterRoles().Update(ctx, &rbacv1.ClusterRole{
		ObjectMeta: meta, Rules: append(rules, rbacv1.PolicyRule{NonResourceURLs: []string{marker}, Verbs: []string{"get"}}),
	}, update))(t)
	must(api.ClusterRoleBindings().Update(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: user},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}, update))(t)
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user, NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: marker, Verb: "get"},
	}}
	eventually(t, "the role applies", func() bool {
		return must(cp.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, create))(t).Status.Allowed
	})
}

type source struct {
	*kube.Source
	t      *testing.T
	inputs []state.Input
}

// start runs a source, with exactly the permissions that it asks for, until it has settled.
func start(t *testing.T, server string, options kube.Options) *source {
	t.Helper()
	grant(t, kube.Rules(options.Inputs))
	path := must(cp.WriteKubeconfig(userOf(t), server, controlplane.Identity{User: userOf(t)}))(t)
	config, _, err := kube.LoadConfig(kube.Credentials{Kubeconfig: path})
	options.Config = must(config, err)(t)
	s := &source{must(kube.New(options))(t), t, options.Inputs}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s.Run(t.Context())
	}()
	t.Cleanup(func() { <-stopped })
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, s.Settled(ctx))
	return s
}

func quick(inputs ...state.Input) kube.Options {
	return kube.Options{Inputs: inputs, ProbeInterval: 200 * time.Millisecond, MetricsInterval: 300 * time.Millisecond, Timeout: 3 * time.Second}
}

// await returns the first snapshot that is as wanted.
func (s *source) await(what string, wanted func(*state.Kubernetes) bool) (snapshot *state.Kubernetes) {
	s.t.Helper()
	eventually(s.t, what, func() bool {
		snapshot = s.Snapshot()
		return wanted(snapshot)
	})
	return snapshot
}

// blind lists the errors of the source's views.
func (s *source) blind(snapshot *state.Kubernetes) (errs []string) {
	for _, input := range s.inputs {
		if err := snapshot.Freshness(input).Err(); err != nil {
			errs = append(errs, fmt.Sprintf("%s: %v", input, err))
		}
	}
	return errs
}

func (s *source) awaitFresh() *state.Kubernetes {
	s.t.Helper()
	return s.await("every view is fresh", func(snapshot *state.Kubernetes) bool { return s.blind(snapshot) == nil })
}

// counted sums the series of one of the source's counters that have this label value.
func (s *source) counted(name, labelValue string) (sum float64) {
	s.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(s.Source)
	for _, family := range must(registry.Gather())(s.t) {
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if family.GetName() == "talos_health_kubernetes_"+name && label.GetValue() == labelValue {
					sum += series.GetCounter().GetValue()
				}
			}
		}
	}
	return sum
}

func find[T any](items []*T, is func(*T) bool) *T {
	for _, item := range items {
		if is(item) {
			return item
		}
	}
	return nil
}
