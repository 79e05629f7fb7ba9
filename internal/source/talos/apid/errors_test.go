package apid

import (
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestErrorsAreToldApart(t *testing.T) {
	for _, c := range []struct {
		code codes.Code
		text string
		want error
	}{
		{codes.PermissionDenied, "not authorized", state.ErrDenied},
		{codes.PermissionDenied, "no request forwarding", errNotForwarded},
		{codes.PermissionDenied, `resource type "X" is not supported`, state.ErrUnavailable},
		{codes.Unauthenticated, "bad signature", state.ErrDenied},
		{codes.Unimplemented, "unknown method", state.ErrUnavailable},
		{codes.NotFound, "gone", read.ErrNotFound},
		{codes.Unavailable, "refused", ErrNoAnswer},
		{codes.DeadlineExceeded, "late", ErrNoAnswer},
	} {
		if got := describe(status.Error(c.code, c.text), time.Second); !errors.Is(got, c.want) {
			t.Errorf("%s %s: got %v, want %v", c.code, c.text, got, c.want)
		}
	}
	got := describe(status.Error(codes.Unknown, "https://u:hunter2@example.invalid\n\x1b[2J"), time.Second).Error()
	if strings.Contains(got, "hunter2") || strings.ContainsAny(got, "\n\x1b") {
		t.Errorf("got %q", got)
	}
}

func TestAnAddressThatOmniDoesNotKnowSaysNothing(t *testing.T) {
	for first, want := range map[error]state.Liveness{ErrNoAnswer: state.Down, read.ErrNotFound: state.Unchecked, state.ErrDenied: state.Unchecked} {
		search := Search{Candidates: []string{"192.0.2.1", "2001:db8::1"}, Own: 2}
		got, err := search.judge([]*Attempt{{Route: &Route{Target: "192.0.2.1"}, err: first}, {Route: &Route{Target: "2001:db8::1"}, err: read.ErrNotFound}})
		if got != want || !errors.Is(err, first) {
			t.Errorf("%v: got %v, %v", first, got, err)
		}
	}
}
