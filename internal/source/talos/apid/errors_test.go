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
