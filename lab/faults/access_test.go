package faults

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/apiproxy"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

func TestKubernetesAccess(t *testing.T) {
	t.Parallel()
	l := newLab(t, small)
	l.run("answering 429", throttled)
	l.run("a permission revoked", revoked)
	l.run("the token rotated", tokenRotated)
}

// quickRenewal has each watch renewed every 6 to 12 seconds.
const quickRenewal = "--kube.probe-interval=200ms"

func throttled(l lab) {
	const retryAfter = 4 * time.Second
	proxy, options := l.proxied()
	s := l.settled(options)
	watches := proxy.Traffic().Sum(apiproxy.Call{Verb: apiproxy.Watch}).Requests

	// Watches that are open go on, and so does what they show.
	proxy.Set(apiproxy.Faults{RetryAfter: retryAfter, Only: apiproxy.NotProbes})
	s.holds(2*time.Second, success(1, "cni", "rbac", "mirror_pod"))

	began := time.Now()
	proxy.ResetTraffic()
	proxy.EndWatches()
	s.blindToKubernetes(exporter.Want{Gauges: gauges{{Name: "apiserver_ready", Sum: 1}}})
	s.explains("rbac", "429")

	// A readiness probe that is turned away is no verdict on the server.
	proxy.Set(apiproxy.Faults{RetryAfter: retryAfter})
	s.explains("apiserver", "/readyz: 429")
	s.await(success(0, "rbac").And(exporter.Want{Gauges: gauges{{Name: "apiserver_up", Sum: 1}}}))

	traffic, rounds := proxy.Traffic(), 1+int(time.Since(began)/retryAfter)
	if asked := traffic.Sum(apiproxy.Call{Verb: apiproxy.Watch}).Requests; asked > watches*rounds {
		l.t.Errorf("%d watches were asked for %d times in %s, which ignores Retry-After", watches, asked, time.Since(began))
	}
	if lists := traffic.Sum(apiproxy.Call{Verb: apiproxy.List}).Requests; lists > 0 {
		l.t.Errorf("a server that sheds load was asked for %d lists", lists)
	}
	proxy.Set(apiproxy.Faults{})
	s.recovers()
}

func revoked(l lab) {
	s := l.settled(l.Exporter.With(quickRenewal))
	grant := func(rules []rbacv1.PolicyRule) {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: cluster.ExporterRole}, Rules: rules}
		_, err := l.Client.RbacV1().ClusterRoles().Update(l.t.Context(), role, metav1.UpdateOptions{})
		l.must(err)
	}
	fewer := kube.Rules(state.KubeInputs)
	for i := range fewer {
		fewer[i].Resources = slices.DeleteFunc(fewer[i].Resources, func(r string) bool { return r == "clusterrolebindings" })
	}
	grant(fewer)
	s.await(success(0, "rbac").And(success(1, "cni", "mirror_pod", "lease", "etcd", "apid")))
	s.explains("rbac", "403 Forbidden: clusterrolebindings")
	s.lacks("rbac_object_missing")
	grant(kube.Rules(state.KubeInputs))
	s.recovers()
}

const serviceAccount = `
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: apps, name: exporter}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: exporter-token}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ` + cluster.ExporterRole + `}
subjects: [{kind: ServiceAccount, namespace: apps, name: exporter}]
`

// issueToken puts a new token in the file as the kubelet does, by renaming. The
// function that it returns waits until the API server refuses that token.
func (l lab) issueToken(path, name string) (invalidate func()) {
	ctx := l.t.Context()
	anchor := fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: apps, name: %s}}", name)
	l.must(l.Apply(ctx, anchor))
	issued, err := l.Client.CoreV1().ServiceAccounts("apps").CreateToken(ctx, "exporter", &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Secret", Name: name}},
	}, metav1.CreateOptions{})
	l.must(err)
	token := issued.Status.Token
	l.must(os.WriteFile(path+".new", []byte(token), 0o600), os.Rename(path+".new", path))

	client, err := kubernetes.NewForConfig(&rest.Config{Host: l.APIServer.URL(), BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: l.CA.Cert}})
	l.must(err)
	return func() {
		l.must(l.Delete(ctx, anchor))
		l.eventually(func(context.Context) error {
			if _, err := client.Discovery().ServerVersion(); !apierrors.IsUnauthorized(err) {
				return fmt.Errorf("the token %s is not refused: %w", name, err)
			}
			return nil
		})
	}
}

func tokenRotated(l lab) {
	l.must(l.Apply(l.t.Context(), serviceAccount))
	options, file := l.Exporter.With(quickRenewal), l.Group.Path("token")
	invalidateFirst := l.issueToken(file, "first")
	config, err := clientcmd.LoadFromFile(options.Kubeconfig)
	l.must(err)
	config.AuthInfos["exporter"] = &clientcmdapi.AuthInfo{TokenFile: file}
	options.Kubeconfig = l.Group.Path("token.kubeconfig")
	l.must(clientcmd.WriteToFile(*config, options.Kubeconfig))
	s := l.settled(options)

	// A rotation in good time goes unnoticed, for longer than a view outlasts its watch.
	invalidateSecond := l.issueToken(file, "second")
	invalidateFirst()
	s.holds(8*time.Second, success(1, "cni", "rbac", "mirror_pod", "apiserver"))

	// A late one is blindness, and no fault of the cluster's.
	invalidateSecond()
	s.await(success(0, "cni", "rbac", "mirror_pod", "apiserver").And(success(1, "apid", "etcd")).And(stale(state.RBAC)))
	s.explains("rbac", "401")
	s.lacks("rbac_object_missing", "apiserver_ready")

	l.issueToken(file, "third")
	began := time.Now()
	s.await(l.healthy())
	if took := time.Since(began); took > 30*time.Second {
		l.t.Errorf("the new token took %s to be used", took)
	}
	s.recovers()
}
