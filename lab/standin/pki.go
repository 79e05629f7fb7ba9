package standin

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/role"
)

const year = 365 * 24 * time.Hour

// Credential describes a talosconfig. The zero value is a reader's, good for a
// year, with every control plane as an endpoint.
type Credential struct {
	Role role.Role
	// Lifetime is the time until the certificate expires. If negative, it has expired.
	Lifetime  time.Duration
	Endpoints []string
	// Nodes are the context's default targets.
	Nodes []string
}

// Talosconfig issues a client certificate and returns the content of a talosconfig file.
func (c *Cluster) Talosconfig(credential Credential) ([]byte, error) {
	if credential.Endpoints == nil {
		c.mu.Lock()
		for _, n := range c.controlPlanes {
			credential.Endpoints = append(credential.Endpoints, n.Address().String())
		}
		c.mu.Unlock()
	}
	lifetime := cmp.Or(credential.Lifetime, year)
	certificate, err := c.authority.issue(&x509.Certificate{
		Subject:     pkix.Name{Organization: []string{string(cmp.Or(credential.Role, role.Reader))}},
		NotBefore:   time.Now().Add(min(lifetime, 0) - time.Minute),
		NotAfter:    time.Now().Add(lifetime),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("encode client key: %w", err)
	}
	config := clientconfig.Config{Context: c.config.Name, Contexts: map[string]*clientconfig.Context{c.config.Name: {
		Endpoints: credential.Endpoints,
		Nodes:     credential.Nodes,
		CA:        encodePEM("CERTIFICATE", c.authority.certificate.Raw),
		Crt:       encodePEM("CERTIFICATE", certificate.Certificate[0]),
		Key:       encodePEM("ED25519 PRIVATE KEY", key),
	}}}
	return config.Bytes()
}

func encodePEM(kind string, der []byte) string {
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (n *Node) issueCertificate() (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: n.Name()},
		DNSNames:    []string{n.Name()},
		NotBefore:   time.Now().Add(-time.Minute),
		NotAfter:    time.Now().Add(year),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, address := range n.config.Addresses {
		template.IPAddresses = append(template.IPAddresses, address.AsSlice())
	}
	if vip := n.cluster.config.VIP; vip.IsValid() && n.ControlPlane() {
		template.IPAddresses = append(template.IPAddresses, vip.AsSlice())
	}
	issuer := n.cluster.authority
	switch n.certificateFault {
	case IssuedIn1970:
		template.NotBefore, template.NotAfter = time.Unix(0, 0), time.Unix(0, 0).Add(year)
	case OfAnotherAddress:
		template.IPAddresses = []net.IP{{127, 0, 0, 1}}
	case OfAnotherAuthority:
		var err error
		if issuer, err = newAuthority(); err != nil {
			return nil, err
		}
	}
	return issuer.issue(template)
}

type authority struct {
	certificate *x509.Certificate
	key         ed25519.PrivateKey
	pool        *x509.CertPool
}

func newAuthority() (*authority, error) {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate CA key: %w", err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"talos"}},
		NotBefore:             time.Now().Add(-year),
		NotAfter:              time.Now().Add(10 * year),
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return nil, fmt.Errorf("create CA: %w", err)
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("parse CA: %w", err)
	}
	pool := x509.NewCertPool()
	pool.AddCert(certificate)
	return &authority{certificate: certificate, key: key, pool: pool}, nil
}

func (a *authority) issue(template *x509.Certificate) (*tls.Certificate, error) {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generate key: %w", err)
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, public, a.key)
	if err != nil {
		return nil, fmt.Errorf("issue certificate: %w", err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, nil
}
