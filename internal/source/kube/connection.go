package kube

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/connrotation"
)

const (
	// clusterServerName is in every API server's certificate, whatever its address.
	clusterServerName = "kubernetes.default.svc"
	userAgent         = "talos-health-exporter"
)

var errNoClusterCA = errors.New("not dialled, because the kubeconfig has no cluster CA to verify it with")

// A server is somewhere to send requests.
type server struct {
	// address is host:port.
	address string
	// learned is set when the address came from the cluster, not from the user.
	learned bool
	// name is what a learned server's certificate must be for, if not its host.
	name string
}

// A dialer makes connections that carry the latest credentials on disk.
type dialer struct {
	config        *rest.Config
	configuredURL *url.URL
	pluginWaiters chan struct{}

	mu sync.Mutex
	// loaded is config with the last good contents of its files.
	loaded *rest.Config
	// issued and expiry are those of its client certificate.
	issued, expiry time.Time
}

func newDialer(config *rest.Config) (*dialer, error) {
	d := &dialer{config: rest.CopyConfig(config), pluginWaiters: make(chan struct{}, maxPluginWaiters)}
	d.config.UserAgent = cmp.Or(config.UserAgent, userAgent)
	var err error
	if d.configuredURL, _, err = rest.DefaultServerUrlFor(d.config); err != nil {
		return nil, err
	}
	return d, d.reload()
}

func (d *dialer) configured() server {
	port := "443"
	if d.configuredURL.Scheme == "http" {
		port = "80"
	}
	return server{address: net.JoinHostPort(d.configuredURL.Hostname(), cmp.Or(d.configuredURL.Port(), port))}
}

func (d *dialer) reload() error {
	config := new(*d.config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return err
	}
	config.CAFile, config.CertFile, config.KeyFile = "", "", ""
	if _, err := rest.TLSConfigFor(config); err != nil {
		return err
	}
	var issued, expiry time.Time
	if certificates, err := cert.ParseCertsPEM(config.CertData); err == nil {
		issued, expiry = certificates[0].NotBefore, certificates[0].NotAfter
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.loaded, d.issued, d.expiry = config, issued, expiry
	return nil
}

func (d *dialer) credentials() (config *rest.Config, issued, expiry time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.loaded, d.issued, d.expiry
}

// A connection reaches one server, and shares no socket with any other.
type connection struct {
	server
	base      url.URL
	transport http.RoundTripper
	roots     *x509.CertPool
	close     func()
	// servingExpiry is from the latest verified handshake.
	servingExpiry atomic.Pointer[time.Time]
}

// connect prepares a connection, which dials on first use.
func (d *dialer) connect(to server, dialTimeout time.Duration) (*connection, error) {
	// A file that is half-way through its rotation leaves the last good one in use.
	_ = d.reload()
	config, _, _ := d.credentials()
	settings, err := config.TransportConfig()
	if err != nil {
		return nil, fmt.Errorf("load credentials: %w", err)
	}
	c := &connection{server: to, base: *d.configuredURL}
	if to.learned {
		if len(config.CAData) == 0 || config.Insecure {
			return nil, errNoClusterCA
		}
		c.base = url.URL{Scheme: "https", Host: to.address}
		settings.TLS.ServerName = to.name
	}
	tlsConfig, err := transport.TLSConfigFor(settings)
	if err != nil {
		return nil, fmt.Errorf("load credentials: %w", err)
	}
	if tlsConfig == nil {
		tlsConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	c.roots = tlsConfig.RootCAs
	tlsConfig.VerifyConnection = func(handshake tls.ConnectionState) error {
		expiry := handshake.PeerCertificates[0].NotAfter
		c.servingExpiry.Store(&expiry)
		return nil
	}

	sockets := connrotation.NewDialer(dialFunc(config, dialTimeout))
	c.close = sockets.CloseAll
	// No idle timeout: close ends the sockets, and the timer would keep each dead one in memory.
	base := &http.Transport{
		Proxy:               config.Proxy,
		DialContext:         sockets.DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: max(dialTimeout, 10*time.Second),
		ForceAttemptHTTP2:   true,
		// Bodies are decompressed later, so that their size on the wire is known.
		DisableCompression: true,
	}
	if base.Proxy == nil {
		base.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	if c.transport, err = transport.HTTPWrappersForConfig(settings, base); err != nil {
		return nil, fmt.Errorf("load credentials: %w", err)
	}
	if config.ExecProvider != nil {
		c.transport = &pluginGuard{next: c.transport, waiters: d.pluginWaiters}
	}
	return c, nil
}

func dialFunc(config *rest.Config, timeout time.Duration) connrotation.DialFunc {
	if config.Dial != nil {
		return config.Dial
	}
	// Over HTTP/1.1 each watch has its own socket, and only keep-alives show that one is dead.
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}
	return (&net.Dialer{Timeout: timeout, KeepAliveConfig: keepAlive}).DialContext
}

// expiredCertificate returns when the server's certificate expired, if that is
// all that is wrong with it.
func (c *connection) expiredCertificate(err error) (time.Time, bool) {
	var refused *tls.CertificateVerificationError
	if !errors.As(err, &refused) || len(refused.UnverifiedCertificates) == 0 {
		return time.Time{}, false
	}
	leaf := refused.UnverifiedCertificates[0]
	options := x509.VerifyOptions{Roots: c.roots, Intermediates: x509.NewCertPool(), CurrentTime: leaf.NotAfter}
	for _, intermediate := range refused.UnverifiedCertificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err = leaf.Verify(options)
	return leaf.NotAfter, err == nil && time.Now().After(leaf.NotAfter)
}
