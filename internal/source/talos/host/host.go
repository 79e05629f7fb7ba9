// Package host gives the addresses and host names of machines one spelling.
package host

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// maxListed bounds what one machine can claim.
const maxListed = 64

var name = regexp.MustCompile(`^[\w.-]{1,253}$`)

// IsValid reports whether host is an address or a host name.
func IsValid(host string) bool { return IsIP(host) || name.MatchString(host) }

// IsIP reports whether host is an address.
func IsIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// Canonical gives an address one spelling.
func Canonical(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().String()
	}
	return host
}

// Of drops the port of host:port.
func Of(hostPort string) string {
	host, _, _ := net.SplitHostPort(hostPort)
	return host
}

// Append adds the valid hosts that list lacks. It takes prefixes for their addresses.
func Append(list []string, hosts ...string) []string {
	for _, host := range hosts {
		host, _, _ = strings.Cut(host, "/")
		if host = Canonical(host); len(list) < maxListed && !slices.Contains(list, host) && IsValid(host) {
			list = append(list, host)
		}
	}
	return slices.Clip(list)
}

// Overlap reports whether two lists have a host in common.
func Overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(host string) bool { return slices.Contains(b, host) })
}
