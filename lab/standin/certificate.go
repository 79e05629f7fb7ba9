package standin

import (
	"crypto/x509"
	"net/netip"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// CertificateFault is what is wrong with the certificate of a node's apid.
type CertificateFault int

// The faults.
const (
	SoundCertificate CertificateFault = iota
	// IssuedIn1970 is what a machine gives itself before its clock is set.
	IssuedIn1970
	// OfAnotherAddress lacks the addresses that the node has now.
	OfAnotherAddress
	// OfAnotherAuthority is that of a machine that was reset, or is another cluster's.
	OfAnotherAuthority
)

// SetCertificateFault reissues the node's certificate, and breaks its connections.
func (n *Node) SetCertificateFault(fault CertificateFault) (err error) {
	defer n.lock()()
	n.certificateFault = fault
	if n.certificate, err = n.issueCertificate(); err != nil {
		return err
	}
	n.closeListeners()
	return n.syncListeners()
}

// verifyCertificate fails as the handshake of a proxy with the address would.
func (n *Node) verifyCertificate(address netip.Addr) error {
	defer n.lock()()
	if n.certificateFault == SoundCertificate {
		return nil
	}
	leaf, err := x509.ParseCertificate(n.certificate.Certificate[0])
	if err == nil {
		_, err = leaf.Verify(x509.VerifyOptions{Roots: n.cluster.authority.pool, DNSName: address.String(), CurrentTime: time.Now()})
	}
	return status.Errorf(codes.Unavailable, "connection error: desc = %q",
		"transport: authentication handshake failed: tls: failed to verify certificate: "+err.Error())
}
