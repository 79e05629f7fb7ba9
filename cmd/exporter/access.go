package main

import (
	"path/filepath"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// access is what the commands of a fix must be given to act on the cluster that was looked at.
func (f *flags) access() (a finding.Access) {
	if f.useKube {
		a.Kubeconfig, a.KubeContext, a.KubeServer = absolute(f.credentials.Kubeconfig), f.credentials.Context, redact.Text(f.credentials.Server)
	}
	if f.useTalos {
		a.Talosconfig, a.TalosContext, a.TalosEndpoints = absolute(f.talos.Talosconfig), f.talos.Context, strings.Join(f.talos.Endpoints, ",")
	}
	if f.command == serveCommand {
		// Its fixes are pasted on another machine, where its files and addresses mean nothing.
		return finding.Access{KubeContext: a.KubeContext, TalosContext: a.TalosContext}
	}
	return a
}

// absolute lets a fix be pasted in any folder.
func absolute(path string) string {
	if full, err := filepath.Abs(path); path != "" && err == nil {
		return full
	}
	return path
}
