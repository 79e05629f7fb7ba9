package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/taloshealthexporter/talos-health-exporter/collector/apiserver"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/monitor"
	"github.com/taloshealthexporter/talos-health-exporter/internal/notify"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
)

// reloadOn reads the configuration file again at each signal, until ctx ends.
func reloadOn(ctx context.Context, signals <-chan os.Signal, f *flags, logger *slog.Logger, m *monitor.Monitor, n *notify.Notifier) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		if f.configFile == "" {
			logger.Warn("There is no --config.file to reload")
			continue
		}
		cfg, err := loadConfig(f)
		if err != nil {
			m.ReloadFailed()
			logger.Error("Keeping the last good configuration", "err", err)
			continue
		}
		m.Reload(cfg, kubeSettings(cfg))
		n.Configure(cfg.Notify)
		logger.Info("Reloaded the configuration", "file", f.configFile)
	}
}

func kubeSettings(cfg *config.Config) kube.Settings {
	return kube.Settings{Leases: apiserver.LeaseKeys(cfg), SlowWrite: cfg.Thresholds.EtcdSlowWrite}
}
