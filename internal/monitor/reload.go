package monitor

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/metric"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
)

var (
	reloadSuccessful = metric.Gauge("config_last_reload_successful", "1 unless the last reload of the configuration file failed, which leaves the one before in force.")
	reloadTime       = metric.Gauge("config_last_reload_success_timestamp_seconds", "When the configuration in force was loaded.")
)

// reloads is the configuration in force, and how the last attempt to replace it went.
type reloads struct {
	config    *config.Config
	succeeded time.Time
	failed    bool
}

// Reload judges by another configuration from now on, and passes on what the sources
// take from it. All that is known of the cluster is kept.
func (m *Monitor) Reload(cfg *config.Config, settings kube.Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.options.Kube != nil {
		m.options.Kube.Reload(settings)
	}
	if m.options.Talos != nil {
		m.options.Talos.IgnoreControllers(cfg.Ignore.Controllers)
	}
	m.reloads = reloads{config: cfg, succeeded: time.Now()}
	m.judge()
}

// ReloadFailed records that the configuration could not be replaced.
func (m *Monitor) ReloadFailed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reloads.failed = true
}

func (m *Monitor) lastReload() reloads {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reloads
}
