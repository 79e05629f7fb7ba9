package apid

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
)

var apidPort = strconv.Itoa(constants.ApidPort)

// dialAddress turns an endpoint, in any form that talosctl takes, into host:port.
func dialAddress(endpoint string) (string, error) {
	name, port := strings.Trim(endpoint, "[]"), apidPort
	if parsed, err := url.Parse(endpoint); err == nil && parsed.Host != "" {
		if name = parsed.Hostname(); parsed.Scheme == "https" {
			port = "443"
		}
		port = cmp.Or(parsed.Port(), port)
	} else if h, p, err := net.SplitHostPort(endpoint); err == nil {
		name, port = h, p
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || !host.IsValid(name) {
		return "", fmt.Errorf("endpoint %q is not a host, host:port or URL", redact.Name(endpoint))
	}
	return net.JoinHostPort(host.Canonical(name), port), nil
}

// nodeAddress drops apid's port from a node, since apid adds it by itself.
func nodeAddress(node string) (string, error) {
	name := strings.Trim(node, "[]")
	if h, port, err := net.SplitHostPort(node); err == nil && port == apidPort {
		name = h
	}
	if !host.IsValid(name) {
		return "", fmt.Errorf("node %q is not an address or host name", redact.Name(node))
	}
	return host.Canonical(name), nil
}

// isServiceName knows talos.default and its longer forms, which would need
// cluster DNS and Service routing.
func isServiceName(name string) bool {
	const service = constants.KubernetesTalosAPIServiceName + "." + constants.KubernetesTalosAPIServiceNamespace
	return name == service || strings.HasPrefix(name+".", service+".svc.")
}

func apidAddress(name string) string {
	return net.JoinHostPort(name, apidPort)
}
