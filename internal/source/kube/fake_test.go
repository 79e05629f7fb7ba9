package kube

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/sandbox"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

type verb string

const (
	verbList  verb = "list"
	verbWatch verb = "watch"
	pageSize       = 500
)

var events = sandbox.EventsQuery.Resource

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type authority struct {
	key  *ecdsa.PrivateKey
	cert *x509.Certificate
}

func newAuthority(t testing.TB) *authority {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	ca, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "test", NotBefore: time.Now().AddDate(-1, 0, 0)}, key)
	check(t, err)
	return &authority{key, ca}
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}

func (a *authority) issue(t testing.TB, notAfter time.Time) tls.Certificate {
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		DNSNames: []string{"kubernetes.default.svc"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: a.cert.NotBefore, NotAfter: notAfter,
	}, a.cert, a.key.Public(), a.key)
	check(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.key}
}

// A fakeAPI speaks enough of the API, in JSON, for faults that a real server
// cannot be made to have. It ignores namespaces and selectors.
type fakeAPI struct {
	*httptest.Server
	ca *authority

	mu sync.Mutex
	// changes are by resource, and only ever added to.
	changes  map[string][]metav1.Object
	requests []*url.URL
	// fault answers a request in the fake's place if it returns true.
	fault func(http.ResponseWriter, *http.Request) bool
}

func newFakeAPI(t testing.TB) *fakeAPI {
	ca := newAuthority(t)
	return startFakeAPI(t, ca, time.Now().Add(time.Hour))
}

func startFakeAPI(t testing.TB, ca *authority, certificateExpiry time.Time) *fakeAPI {
	f := &fakeAPI{ca: ca, changes: map[string][]metav1.Object{}}
	f.Server = httptest.NewUnstartedServer(f)
	f.EnableHTTP2 = true
	f.Config.ErrorLog = log.New(io.Discard, "", 0)
	f.TLS = &tls.Config{Certificates: []tls.Certificate{ca.issue(t, certificateExpiry)}, ClientAuth: tls.RequestClientCert}
	f.StartTLS()
	t.Cleanup(f.Close)
	return f
}

func (f *fakeAPI) address() string { return f.Listener.Addr().String() }

func (f *fakeAPI) add(r client.Resource, objects ...metav1.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, o := range objects {
		f.changes[r.Plural] = append(f.changes[r.Plural], o)
		o.SetResourceVersion(strconv.Itoa(len(f.changes[r.Plural])))
	}
}

func (f *fakeAPI) setFault(fault func(http.ResponseWriter, *http.Request) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = fault
}

// asked returns the queries of the lists or the watches of a resource.
func (f *fakeAPI) asked(v verb, r client.Resource) (queries []url.Values) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, request := range f.requests {
		if path.Base(request.Path) == r.Plural && request.Query().Has("watch") == (v == verbWatch) {
			queries = append(queries, request.Query())
		}
	}
	return queries
}

func is(request *http.Request, v verb, r client.Resource) bool {
	return path.Base(request.URL.Path) == r.Plural && request.URL.Query().Has("watch") == (v == verbWatch)
}

func (f *fakeAPI) since(plural string, version int) []metav1.Object {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.changes[plural][min(version, len(f.changes[plural])):])
}

func (f *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	f.requests = append(f.requests, r.URL)
	fault := f.fault
	f.mu.Unlock()
	if fault != nil && fault(w, r) {
		return
	}
	plural, query, encoder := path.Base(r.URL.Path), r.URL.Query(), json.NewEncoder(w)
	switch {
	case plural == "readyz":
		_, _ = fmt.Fprint(w, "ok")
	case plural == "version":
		_, _ = fmt.Fprint(w, `{"major":"1","minor":"29+"}`)
	case query.Has("watch"):
		version, _ := strconv.Atoi(query.Get("resourceVersion"))
		for {
			for _, o := range f.since(plural, version) {
				_ = encoder.Encode(map[string]any{"type": "MODIFIED", "object": o})
				version++
			}
			if http.NewResponseController(w).Flush() != nil || !route.Sleep(r.Context(), 10*time.Millisecond) {
				return
			}
		}
	default:
		from, _ := strconv.Atoi(query.Get("continue"))
		items := f.since(plural, from)
		metadata := metav1.ListMeta{ResourceVersion: strconv.Itoa(from + len(items))}
		if limit, _ := strconv.Atoi(query.Get("limit")); len(items) > limit {
			items, metadata.Continue = items[:limit], strconv.Itoa(from+limit)
		}
		_ = encoder.Encode(map[string]any{"metadata": metadata, "items": items})
	}
}

func refuse(w http.ResponseWriter, code int, message string) bool {
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(metav1.Status{Code: int32(code), Message: message})
	return true
}

func hang(_ http.ResponseWriter, r *http.Request) bool {
	<-r.Context().Done()
	return true
}

// options are for a source that retries quickly, and is too slow to go
// blind merely because the machine is busy.
func (f *fakeAPI) options(inputs ...state.Input) Options {
	return Options{
		Config:        &rest.Config{Host: f.URL, BearerToken: "token", TLSClientConfig: rest.TLSClientConfig{CAData: certificatePEM(f.ca.cert.Raw)}},
		Inputs:        inputs,
		ProbeInterval: 100 * time.Millisecond,
		Timeout:       30 * time.Second,
	}
}

// run returns a source that has settled.
func run(t testing.TB, options Options) *Source {
	t.Helper()
	s, err := New(options)
	check(t, err)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s.Run(t.Context())
	}()
	t.Cleanup(func() { <-stopped })
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	check(t, s.Settled(ctx))
	return s
}
