// Package config reads the optional configuration file.
package config

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Version is the file format's version.
const Version = 1

// Config is what an operator can add to, or take from, the built-in checks.
type Config struct {
	Version    count      `yaml:"version"`
	Expect     Expect     `yaml:"expect"`
	Ignore     Ignore     `yaml:"ignore"`
	Thresholds Thresholds `yaml:"thresholds"`
	Silences   Silences   `yaml:"silences"`
	Notify     Notify     `yaml:"notify"`
}

// Expect lists further things that must exist.
type Expect struct {
	RBAC       []RBACObject `yaml:"rbac"`
	StaticPods []StaticPod  `yaml:"static_pods"`
	Leases     []Lease      `yaml:"leases"`
}

// RBACObject is a role or binding that must exist.
type RBACObject struct {
	Kind      string `yaml:"kind"`
	Namespace string `yaml:"namespace"`
	Name      string `yaml:"name"`
}

// NodeRole selects nodes.
type NodeRole string

// The values of StaticPod.Nodes.
const (
	ControlPlanes NodeRole = "controlplane"
	Workers       NodeRole = "worker"
	AllNodes      NodeRole = "all"
)

// StaticPod is a static pod that must have a mirror on each node of a role.
type StaticPod struct {
	Namespace string   `yaml:"namespace"`
	Name      string   `yaml:"name"`
	Nodes     NodeRole `yaml:"nodes"`
}

// Lease is a leader lease that must be held.
type Lease struct {
	Namespace string `yaml:"namespace"`
	Name      string `yaml:"name"`
}

// Ignore lists things that get neither a finding nor a series.
type Ignore struct {
	Nodes       Patterns `yaml:"nodes"`
	Services    Patterns `yaml:"services"`
	Controllers Patterns `yaml:"controllers"`
	Manifests   Patterns `yaml:"manifests"`
	Diagnostics Patterns `yaml:"diagnostics"`
	StaticPods  Patterns `yaml:"static_pods"`
	RBAC        Patterns `yaml:"rbac"`
	Webhooks    Patterns `yaml:"webhooks"`
	APIServices Patterns `yaml:"api_services"`
	Leases      Patterns `yaml:"leases"`
	Checks      Patterns `yaml:"checks"`
}

// Thresholds decide when a measurement becomes a finding.
type Thresholds struct {
	EtcdSpaceRatio    float64       `yaml:"etcd_space_ratio"`
	EtcdRaftLag       int           `yaml:"etcd_raft_lag"`
	EtcdSlowWrite     time.Duration `yaml:"etcd_slow_write"`
	ControllerFailing time.Duration `yaml:"controller_failing"`
	CertificateExpiry time.Duration `yaml:"certificate_expiry"`
	LeaseTransitions  int           `yaml:"lease_transitions"`
}

// Default is the configuration without a file.
func Default() *Config {
	return &Config{
		Version: Version,
		Notify:  Notify{When: Unscraped, MinSeverity: finding.Warning, RepeatInterval: Duration(time.Hour)},
		Thresholds: Thresholds{
			EtcdSpaceRatio:    0.8,
			EtcdRaftLag:       1000,
			EtcdSlowWrite:     600 * time.Millisecond,
			ControllerFailing: time.Minute,
			CertificateExpiry: 14 * 24 * time.Hour,
			LeaseTransitions:  4,
		},
	}
}

// Patterns are names with shell-style wildcards.
type Patterns []string

// Match reports whether any pattern matches the whole name.
func (p Patterns) Match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		matched, _ := path.Match(withoutSlashes(pattern), withoutSlashes(name))
		return matched
	})
}

// MatchObject matches a name with its namespace or without.
func (p Patterns) MatchObject(namespace, name string) bool {
	return len(p) > 0 && (p.Match(name) || p.Match(namespace+"/"+name))
}

// withoutSlashes lets a wildcard span the slashes in a manifest's ID, which
// path.Match would stop at.
func withoutSlashes(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
