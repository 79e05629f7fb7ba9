package apid

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	errNoAddress        = errors.New("no address is known for it")
	errUnknownAddresses = fmt.Errorf("%w: the endpoint knows no node by any of its addresses", read.ErrNotFound)
	// ErrNoAnswer and ErrEndpoint are the two things that silence can mean.
	ErrNoAnswer = errors.New("no answer")
	ErrEndpoint = errors.New("the endpoint failed")
	// errNotForwarded is a worker's refusal to reach another node.
	errNotForwarded = fmt.Errorf("%w: the endpoint is a worker, and does not forward to other nodes", state.ErrDenied)
)

// isSilence reports whether a call failed with no word from the node's Talos.
func isSilence(err error) bool {
	code := status.Code(err)
	return isTimeout(err) || code == codes.Unavailable || code == codes.Canceled ||
		code == codes.Internal && strings.Contains(err.Error(), "RST_STREAM")
}

func isTimeout(err error) bool {
	return status.Code(err) == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded)
}

// describe turns a call's error into one that is safe to show, and that wraps
// the error of this package that fits it.
func describe(err error, timeout time.Duration) error {
	reply, isStatus := status.FromError(err)
	text := redact.Text(reply.Message())
	switch code := reply.Code(); {
	case err == nil:
		return nil
	case isTimeout(err):
		return fmt.Errorf("%w within %s", ErrNoAnswer, timeout)
	case isSilence(err) && badCertificate(text) != nil:
		return certificateError{badCertificate(text), withoutTransportWrapping(text)}
	case isSilence(err):
		return fmt.Errorf("%w: %s", ErrNoAnswer, withoutTransportWrapping(text))
	case !isStatus:
		return err
	case code == codes.NotFound:
		return read.ErrNotFound
	case code == codes.PermissionDenied && strings.Contains(text, "no request forwarding"):
		return errNotForwarded
	case code == codes.Unimplemented, code == codes.PermissionDenied && strings.Contains(text, "is not supported"):
		return fmt.Errorf("%w: %s", state.ErrUnavailable, text)
	case code == codes.PermissionDenied, code == codes.Unauthenticated:
		return fmt.Errorf("%w: %s", state.ErrDenied, text)
	}
	return errors.New(text)
}

// certificateError is an ErrNoAnswer of which the reason is known.
type certificateError struct {
	reason error
	text   string
}

func (e certificateError) Error() string   { return e.reason.Error() + ": " + e.text }
func (e certificateError) Unwrap() []error { return []error{e.reason, ErrNoAnswer} }

// badCertificate goes by text, since the handshake may have been a proxy's. A
// "remote error" is the node's refusal of the caller's certificate.
func badCertificate(text string) error {
	switch {
	case strings.Contains(text, "x509: certificate has expired or is not yet valid"), strings.Contains(text, "remote error: tls: expired certificate"):
		return state.ErrCertificateTime
	case strings.Contains(text, "x509: certificate is valid for"), strings.Contains(text, "x509: cannot validate certificate for"):
		return state.ErrCertificateAddress
	case strings.Contains(text, "x509: certificate signed by unknown authority"):
		return state.ErrCertificateAuthority
	}
	return nil
}

func withoutTransportWrapping(text string) string {
	if inner, found := strings.CutPrefix(text, `connection error: desc = "`); found {
		text = strings.TrimSuffix(inner, `"`)
	}
	return strings.TrimPrefix(strings.TrimPrefix(text, "transport: "), "Error while dialing: ")
}

// IsUnreachable reports whether a node cannot be asked although an endpoint works.
func IsUnreachable(err error) bool {
	return errors.Is(err, errNotForwarded) || errors.Is(err, errNoAddress)
}
