package kube

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func sliceOf(port uint16, hosts ...string) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "kubernetes"},
		Ports:      []discoveryv1.EndpointPort{{Port: new(int32(port))}},
	}
	for _, host := range hosts {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{host}})
	}
	return slice
}

func (f *fakeAPI) advertise(instance *fakeAPI) {
	f.add(endpointSlices, sliceOf(netip.MustParseAddrPort(instance.address()).Port(), "127.0.0.1"))
}

func TestFailsOverAndComesBack(t *testing.T) {
	t.Parallel()
	configured := newFakeAPI(t)
	instance := startFakeAPI(t, configured.ca, time.Now().Add(time.Hour))
	configured.advertise(instance)
	instance.advertise(instance)
	instance.add(nodeResource, newNode("a"))
	s := run(t, configured.options(state.Nodes, state.APIServers))

	configured.setFault(func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld\n[-]shutdown failed: reason withheld\nreadyz check failed", 500)
		return true
	})
	awaitNodes(t, s, 1)
	eventually(t, "the failing checks are named", func() bool {
		probe := s.Snapshot().APIServers.Data.Configured
		return slices.Equal(probe.FailingChecks, []string{"etcd", "shutdown"}) && !probe.Ready && !probe.Since.IsZero() && probe.Undecided == nil
	})
	configured.add(nodeResource, newNode("a"), newNode("b"))
	configured.setFault(nil)
	awaitNodes(t, s, 2)
}

func TestLeavesADeadConnectionToALiveAddress(t *testing.T) {
	t.Parallel()
	api := newFakeAPI(t)
	var dead atomic.Value
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		// The first connection to be asked for a watch stops answering, as after a VIP has moved.
		if is(r, verbWatch, nodeResource) && dead.CompareAndSwap(nil, r.RemoteAddr) {
			_ = http.NewResponseController(w).Flush()
		}
		return dead.Load() == r.RemoteAddr && hang(w, r)
	})
	options := api.options(state.Nodes)
	options.Timeout = time.Second
	s := run(t, options)
	api.add(nodeResource, newNode("a"))
	awaitNodes(t, s, 1)
}

func TestSettlesWhenTheServerIsFrozenOrDead(t *testing.T) {
	t.Parallel()
	frozen, dead := newFakeAPI(t), newFakeAPI(t)
	frozen.setFault(hang)
	refusing := dead.options(state.KubeInputs...)
	refusing.Config.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("connection refused") }
	for want, options := range map[string]Options{"no answer within 500ms": frozen.options(state.KubeInputs...), "connection refused": refusing} {
		options.Timeout = 500 * time.Millisecond
		snapshot := run(t, options).Snapshot()
		for _, input := range state.KubeInputs {
			if input != state.APIServers {
				wantError(t, snapshot.Freshness(input).Err(), want)
			}
		}
		check(t, snapshot.APIServers.Err())
		wantError(t, snapshot.APIServers.Data.Configured.Err, want)
	}
	if lists := frozen.asked(verbList, nodeResource); len(lists) > 0 {
		t.Errorf("a server that does not answer was asked for %d lists", len(lists))
	}
}

func TestLearnedServersMustBeVouchedFor(t *testing.T) {
	t.Parallel()
	expiry := time.Now().Add(-time.Hour).Truncate(time.Second)
	api := newFakeAPI(t)
	for name, test := range map[string]struct {
		ca       *authority
		expiry   time.Time
		insecure bool
		vouched  bool
		want     string
	}{
		"another CA":          {ca: newAuthority(t), expiry: time.Now().Add(time.Hour), want: "unknown authority"},
		"another CA, expired": {ca: newAuthority(t), expiry: expiry, want: "expired"},
		"expired":             {ca: api.ca, expiry: expiry, vouched: true, want: "expired"},
		"insecure kubeconfig": {ca: api.ca, expiry: time.Now().Add(time.Hour), insecure: true, want: "no cluster CA"},
	} {
		t.Run(name, func(t *testing.T) {
			other := startFakeAPI(t, test.ca, test.expiry)
			other.setFault(func(http.ResponseWriter, *http.Request) bool {
				t.Error("it was sent a request, and so the token")
				return false
			})
			api.advertise(other)
			options := api.options(state.APIServers)
			options.ClusterEndpoint = other.address()
			if test.insecure {
				options.Config.CAData, options.Config.Insecure = nil, true
			}
			probes := run(t, options).Snapshot().APIServers.Data
			for _, probe := range []state.Probe{probes.Instances[0], *probes.Endpoint} {
				wantError(t, probe.Err, test.want)
				if probe.EverAnswered != test.vouched || probe.CertificateExpiry.Equal(expiry) != test.vouched {
					t.Errorf("got %+v", probe)
				}
			}
		})
	}
}

func TestRotatedCredentials(t *testing.T) {
	t.Parallel()
	api, dir := newFakeAPI(t), t.TempDir()
	options := api.options(state.Nodes, state.APIServers)
	config := options.Config
	config.BearerTokenFile, config.CertFile, config.KeyFile = filepath.Join(dir, "token"), filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	key, err := keyutil.MarshalPrivateKeyToPEM(api.ca.key)
	check(t, err)
	check(t, os.WriteFile(config.KeyFile, key, 0o600))
	rotate := func(token string, expiry time.Time) {
		check(t, os.WriteFile(config.BearerTokenFile, []byte(token), 0o600))
		check(t, os.WriteFile(config.CertFile, certificatePEM(api.ca.issue(t, expiry).Certificate[0]), 0o600))
	}
	rotate("old", time.Now().Add(time.Hour))
	s := run(t, options)

	expiry := time.Now().Add(2 * time.Hour).Truncate(time.Second)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		renewed := slices.ContainsFunc(r.TLS.PeerCertificates, func(c *x509.Certificate) bool { return c.NotAfter.Equal(expiry) })
		return (!renewed || r.Header.Get("Authorization") != "Bearer new") && refuse(w, 401, "")
	})
	api.CloseClientConnections()
	check(t, os.WriteFile(config.CertFile, []byte("-----BEGIN CERT"), 0o600))
	eventually(t, "the credential is refused", func() bool { return client.StatusCode(s.Snapshot().APIServers.Err()) == 401 })
	rotate("new", expiry)
	api.add(nodeResource, newNode("a"))
	awaitNodes(t, s, 1)
	if got := s.Snapshot().CredentialExpiry; !got.Equal(expiry) {
		t.Errorf("the credential expires at %s, want %s", got, expiry)
	}
}

func TestExecPluginIsBlamedForItsOwnFailure(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"exit 1", "sleep 2"} {
		options := newFakeAPI(t).options(state.Nodes, state.APIServers)
		options.Timeout, options.ProbeInterval, options.Config.BearerToken = 300*time.Millisecond, time.Hour, ""
		options.Config.ExecProvider = &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command: "sh", Args: []string{"-c", script},
		}
		snapshot := run(t, options).Snapshot()
		wantError(t, snapshot.Nodes.Err(), "exec plugin")
		wantError(t, snapshot.APIServers.Err(), "exec plugin")
	}
}
