package standin

import (
	"context"
	"path"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

var errNotAuthorized = status.Error(codes.PermissionDenied, "not authorized")

// grantedKey holds the role that Omni gives a call.
type grantedKey struct{}

// rolesOf returns that role, or else those in the caller's certificate.
func rolesOf(ctx context.Context) role.Set {
	if granted, is := ctx.Value(grantedKey{}).(role.Role); is {
		return role.MakeSet(granted)
	}
	caller, ok := peer.FromContext(ctx)
	if !ok {
		return role.Zero
	}
	info, ok := caller.AuthInfo.(credentials.TLSInfo)
	if !ok || len(info.State.PeerCertificates) == 0 {
		return role.Zero
	}
	roles, _ := role.Parse(info.State.PeerCertificates[0].Subject.Organization)
	return roles
}

func (n *Node) authorize(ctx context.Context, method string) error {
	allowed := []role.Role{role.Admin}
	switch path.Base(method) {
	case "EtcdStatus", "EtcdAlarmList":
		allowed = append(allowed, role.Operator)
		unlock := n.lock()
		if n.version.readerSeesEtcd() {
			allowed = append(allowed, role.Reader)
		}
		unlock()
	case "Version", "ServiceList", "Logs", "LogsContainers", "Dmesg", "Events", "Memory", "Mounts", "Hostname",
		"Containers", "List", "DiskUsage", "Netstat", "Processes", "SystemStat", "EtcdMemberList", "Get", "Watch":
		allowed = append(allowed, role.Operator, role.Reader)
	default:
		if strings.HasPrefix(method, "/cosi.") && rolesOf(ctx).Includes(role.Admin) {
			return status.Error(codes.PermissionDenied, "write access is not allowed")
		}
	}
	if !rolesOf(ctx).IncludesAny(role.MakeSet(allowed...)) {
		return errNotAuthorized
	}
	return nil
}
