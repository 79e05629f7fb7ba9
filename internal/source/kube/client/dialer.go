// Package client makes requests to one Kubernetes API server at a time.
package client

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

// A Server is somewhere to send requests.
type Server struct {
	// Address is host:port.
	Address string
	// Learned is set when the address came from the cluster, not from the user.
	Learned bool
	// Name is what a learned server's certificate must be for, if not its host.
	Name string
}

// Instance is the kube-apiserver at an address that the cluster gave.
func Instance(address string) Server {
	return Server{Address: address, Learned: true, Name: clusterServerName}
}

// A Dialer makes connections that carry the latest credentials on disk.
type Dialer struct {
	*Load
	config        *rest.Config
	timeout       time.Duration
	configuredURL *url.URL
	pluginWaiters chan struct{}

	mu sync.Mutex
	// loaded is config with the last good contents of its files.
	loaded *rest.Config
	// issued and expiry are those of its client certificate.
	issued, expiry time.Time
}

// NewDialer loads the credentials. The timeout is that of one small request.
func NewDialer(config *rest.Config, timeout time.Duration) (*Dialer, error) {
	d := &Dialer{Load: newLoad(), config: rest.CopyConfig(config), timeout: timeout, pluginWaiters: make(chan struct{}, maxPluginWaiters)}
	d.config.UserAgent = cmp.Or(config.UserAgent, userAgent)
	var err error
	if d.configuredURL, _, err = rest.DefaultServerUrlFor(d.config); err != nil {
		return nil, err
	}
	_, err = d.reload()
	return d, err
}

// Configured is the server that the user named.
func (d *Dialer) Configured() Server {
	port := "443"
	if d.configuredURL.Scheme == "http" {
		port = "80"
	}
	return Server{Address: net.JoinHostPort(d.configuredURL.Hostname(), cmp.Or(d.configuredURL.Port(), port))}
}

// reload returns the last good credentials, even with an error.
func (d *Dialer) reload() (*rest.Config, error) {
	config := new(*d.config)
	err := rest.LoadTLSFiles(config)
	config.CAFile, config.CertFile, config.KeyFile = "", "", ""
	if err == nil {
		_, err = rest.TLSConfigFor(config)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		d.loaded = config
		if certificates, err := cert.ParseCertsPEM(config.CertData); err == nil {
			d.issued, d.expiry = certificates[0].NotBefore, certificates[0].NotAfter
		}
	}
	return d.loaded, err
}

// CertificateLife is that of the client certificate, if there is one.
func (d *Dialer) CertificateLife() (issued, expiry time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.issued, d.expiry
}

// A Conn reaches one server, and shares no socket with any other.
type Conn struct {
	Server
	Close func()
	// OnDate, if set, is given the server's time from each prompt answer.
	OnDate func(time.Time)

	dialer    *Dialer
	base      url.URL
	transport http.RoundTripper
	roots     *x509.CertPool
	// servingExpiry is from the latest verified handshake.
	servingExpiry atomic.Pointer[time.Time]
}

// Connect prepares a connection, which dials on first use.
func (d *Dialer) Connect(to Server, dialTimeout time.Duration) (*Conn, error) {
	// A file that is half-way through its rotation leaves the last good one in use.
	config, _ := d.reload()
	settings, err := config.TransportConfig()
	if err != nil {
		return nil, fmt.Errorf("load credentials: %w", err)
	}
	c := &Conn{Server: to, dialer: d, base: *d.configuredURL}
	if to.Learned {
		if len(config.CAData) == 0 || config.Insecure {
			return nil, errNoClusterCA
		}
		c.base = url.URL{Scheme: "https", Host: to.Address}
		settings.TLS.ServerName = to.Name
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
	c.Close = sockets.CloseAll
	// No idle timeout: Close ends the sockets, and the timer would keep each dead one in memory.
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

// CertificateExpiry is when the server's certificate expires, if the server has
// proved who it is, or err refuses it only because that time has passed.
func (c *Conn) CertificateExpiry(err error) time.Time {
	if expiry := c.servingExpiry.Load(); expiry != nil {
		return *expiry
	}
	var refused *tls.CertificateVerificationError
	if !errors.As(err, &refused) || len(refused.UnverifiedCertificates) == 0 {
		return time.Time{}
	}
	leaf := refused.UnverifiedCertificates[0]
	options := x509.VerifyOptions{Roots: c.roots, Intermediates: x509.NewCertPool(), CurrentTime: leaf.NotAfter}
	for _, intermediate := range refused.UnverifiedCertificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := leaf.Verify(options); err != nil || time.Now().Before(leaf.NotAfter) {
		return time.Time{}
	}
	return leaf.NotAfter
}
