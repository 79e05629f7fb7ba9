package main

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/prometheus/common/version"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/collector/health"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/monitor"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func loadConfig(f *flags) (*config.Config, error) {
	if f.configFile == "" {
		return config.Default(), nil
	}
	names := config.Names{Checks: health.Names()}
	for _, problem := range collector.Catalogue {
		names.Problems = append(names.Problems, string(problem.ID))
	}
	return config.Load(f.configFile, names)
}

func enabledChecks(f *flags) []*check.Check {
	var enabled []collector.Collector
	for _, c := range collector.All {
		if *f.collectors[c.Name] {
			enabled = append(enabled, c)
		}
	}
	return shortenWaits(collector.Of(enabled...), f.speed)
}

// newMonitor reads every file, and dials nothing.
func newMonitor(f *flags, logger *slog.Logger) (*monitor.Monitor, error) {
	o := f.monitor
	o.Logger = logger
	if !f.useKube && !f.useTalos {
		return nil, errors.New("--no-kubernetes and --no-talos together leave nothing to look at")
	}
	if o.Checks = enabledChecks(f); len(o.Checks) == 0 {
		return nil, errors.New("every collector is turned off, so there is nothing to do")
	}
	if f.command == preflightCommand {
		o.Checks = append(o.Checks, preflightChecks(f)...)
	}
	var err error
	if o.Config, err = loadConfig(f); err != nil {
		return nil, err
	}
	if o.Kube, o.KubeContext, err = newKubeSource(f, o); err != nil {
		return nil, err
	}
	if o.Talos, err = newTalosSource(f, o); err != nil {
		return nil, err
	}
	if o.Kube == nil && o.Talos == nil {
		return nil, noCluster(f)
	}
	o.Access = f.access(o.KubeContext)
	logger.Info("Starting "+program, "version", version.Version, "revision", version.GetRevision(), "kubernetes", o.Kube != nil, "talos", o.Talos != nil)
	return monitor.New(o), nil
}

// noCluster does not ask for the credentials of a source that is turned off.
func noCluster(f *flags) error {
	switch {
	case !f.useTalos:
		return errors.New("no cluster to look at: with --no-talos, give --kubeconfig or set KUBECONFIG")
	case !f.useKube:
		return errors.New("no cluster to look at: with --no-kubernetes, give --talosconfig or set TALOSCONFIG")
	}
	return errors.New("no cluster to look at: give --kubeconfig or --talosconfig, or set KUBECONFIG or TALOSCONFIG")
}

// newKubeSource returns nil if it is turned off, or there are no credentials.
func newKubeSource(f *flags, m monitor.Options) (source *kube.Source, context string, err error) {
	if !f.useKube {
		return nil, "", nil
	}
	rest, context, err := kube.LoadConfig(f.credentials)
	if errors.Is(err, kube.ErrNotConfigured) {
		if f.kube.ClusterEndpoint != "" {
			return nil, "", fmt.Errorf("--kube.cluster-endpoint needs --kubeconfig: %w", err)
		}
		return nil, "", nil
	}
	if err != nil {
		return nil, "", err
	}
	rest.UserAgent = version.ComponentUserAgent(program)

	o := f.kube
	o.Config = rest
	o.Inputs, _ = check.Inputs(m.Checks)
	if m.Upgrade.Kubernetes != "" {
		// Only the API servers' metrics tell which removed APIs are called.
		o.Inputs, o.Once = append(o.Inputs, state.APIServerCounts), false
	}
	o.PodsOf = m.Upgrade.Node
	settings := kubeSettings(m.Config)
	o.Leases, o.SlowWrite = settings.Leases, settings.SlowWrite
	o.Logger = m.Logger.With("source", "kubernetes")
	source, err = kube.New(o)
	return source, context, err
}

// newTalosSource returns nil if it is turned off, or there is no talosconfig.
func newTalosSource(f *flags, m monitor.Options) (*talos.Source, error) {
	if !f.useTalos {
		return nil, nil
	}
	o := f.talos
	_, o.Inputs = check.Inputs(m.Checks)
	o.IgnoredControllers = m.Config.Ignore.Controllers
	o.Logger = m.Logger.With("source", "talos")
	source, err := talos.New(o)
	if !errors.Is(err, talos.ErrNotConfigured) {
		return source, err
	}
	if o.Context != "" || len(o.Endpoints) > 0 || len(o.Nodes) > 0 {
		return nil, errors.New("--talos.context, --talos.endpoints and --talos.nodes need a talosconfig, and none was found: give --talosconfig")
	}
	return nil, nil
}
