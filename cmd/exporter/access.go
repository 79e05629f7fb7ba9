package main

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

// givenAccess is how the flags say that the cluster is reached.
func (f *flags) givenAccess() (a finding.Access) {
	if f.useKube {
		a.Kubeconfig, a.KubeContext, a.KubeServer = absolute(f.credentials.Kubeconfig), f.credentials.Context, redact.Text(f.credentials.Server)
	}
	if f.useTalos {
		a.Talosconfig, a.TalosContext, a.TalosEndpoints = absolute(f.talos.Talosconfig), f.talos.Context, strings.Join(f.talos.Endpoints, ",")
	}
	return a
}

// access is what the commands of a fix must be given to act on the cluster that was looked at.
func (f *flags) access(contextInUse string) finding.Access {
	a := f.givenAccess()
	if f.command == serveCommand {
		// Its fixes are pasted on another machine, where its files and addresses mean nothing.
		return finding.Access{KubeContext: a.KubeContext, TalosContext: a.TalosContext}
	}
	// A variable is often set for one command only.
	if f.useTalos {
		a.Talosconfig = cmp.Or(a.Talosconfig, absolute(os.Getenv("TALOSCONFIG")))
	}
	switch files := filepath.SplitList(os.Getenv("KUBECONFIG")); {
	case !f.useKube || a.Kubeconfig != "":
	case len(files) == 1:
		a.Kubeconfig = absolute(files[0])
	case len(files) > 1:
		// No flag takes a list. In a shell that lacks it, a named context fails and does no harm.
		a.KubeContext = contextInUse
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
