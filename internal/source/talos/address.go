package talos

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/constants"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

var (
	apidPort = strconv.Itoa(constants.ApidPort)
	hostName = regexp.MustCompile(`^[\w.-]{1,253}$`)
)

// dialAddress turns an endpoint, in any form that talosctl takes, into host:port.
func dialAddress(endpoint string) (string, error) {
	host, port := strings.Trim(endpoint, "[]"), apidPort
	if parsed, err := url.Parse(endpoint); err == nil && parsed.Host != "" {
		if host = parsed.Hostname(); parsed.Scheme == "https" {
			port = "443"
		}
		port = cmp.Or(parsed.Port(), port)
	} else if h, p, err := net.SplitHostPort(endpoint); err == nil {
		host, port = h, p
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || !isHost(host) {
		return "", fmt.Errorf("endpoint %q is not a host, host:port or URL", redact.Name(endpoint))
	}
	return net.JoinHostPort(canonical(host), port), nil
}

// nodeAddress drops apid's port from a node, since apid adds it by itself.
func nodeAddress(node string) (string, error) {
	host := strings.Trim(node, "[]")
	if h, port, err := net.SplitHostPort(node); err == nil && port == apidPort {
		host = h
	}
	if !isHost(host) {
		return "", fmt.Errorf("node %q is not an address or host name", redact.Name(node))
	}
	return canonical(host), nil
}

func isHost(host string) bool {
	return isIP(host) || hostName.MatchString(host)
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// canonical gives an address one spelling.
func canonical(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().String()
	}
	return host
}

func hostOf(hostPort string) string {
	host, _, _ := net.SplitHostPort(hostPort)
	return host
}

// isServiceName knows talos.default and its longer forms, which would need
// cluster DNS and Service routing.
func isServiceName(host string) bool {
	const service = constants.KubernetesTalosAPIServiceName + "." + constants.KubernetesTalosAPIServiceNamespace
	return host == service || strings.HasPrefix(host+".", service+".svc.")
}

// appendHosts adds the valid hosts that list lacks.
func appendHosts(list []string, hosts ...string) []string {
	for _, host := range hosts {
		if host = canonical(host); !slices.Contains(list, host) && isHost(host) {
			list = append(list, host)
		}
	}
	return list
}

func apidAddress(host string) string {
	return net.JoinHostPort(host, apidPort)
}
