package talos

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	errNotFound = errors.New("not found")
	// errNoAnswer and errEndpoint are the two things that silence can mean.
	errNoAnswer = errors.New("no answer")
	errEndpoint = errors.New("the endpoint failed")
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
		return fmt.Errorf("%w within %s", errNoAnswer, timeout)
	case isSilence(err):
		return fmt.Errorf("%w: %s", errNoAnswer, withoutTransportWrapping(text))
	case !isStatus:
		return err
	case code == codes.NotFound:
		return errNotFound
	case code == codes.PermissionDenied && strings.Contains(text, "no request forwarding"):
		return errNotForwarded
	case code == codes.Unimplemented, code == codes.PermissionDenied && strings.Contains(text, "is not supported"):
		return fmt.Errorf("%w: %s", state.ErrUnavailable, text)
	case code == codes.PermissionDenied, code == codes.Unauthenticated:
		return fmt.Errorf("%w: %s", state.ErrDenied, text)
	}
	return errors.New(text)
}

func withoutTransportWrapping(text string) string {
	if inner, found := strings.CutPrefix(text, `connection error: desc = "`); found {
		text = strings.TrimSuffix(inner, `"`)
	}
	return strings.TrimPrefix(strings.TrimPrefix(text, "transport: "), "Error while dialing: ")
}

// optional drops the error of something that a node need not have.
func optional(err error) error {
	if errors.Is(err, errNotFound) || errors.Is(err, state.ErrUnavailable) {
		return nil
	}
	return err
}

// failed reports whether an error is worth another try.
func failed(err error) bool {
	return err != nil && !errors.Is(err, state.ErrUnavailable)
}
