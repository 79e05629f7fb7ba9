package alerting

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

const victoriaConfig = `
global: {scrape_interval: %s}
scrape_configs:
  - job_name: talos-health-exporter
    static_configs: [{targets: [%q], labels: {node: scraper}}]
`

// indexDelay is how long VictoriaMetrics can take to find a new series, at any speed.
const indexDelay = 12 * time.Second

// startVictoria gives the cluster its name by an external label, and the target a label called node.
func (s *Stack) startVictoria(ctx context.Context) error {
	config, err := s.group.WriteFile("scrape.yml", fmt.Appendf(nil, victoriaConfig, model.Duration(s.speed.Of(scrapeInterval)), s.options.Target))
	if err != nil {
		return err
	}
	address := s.network.AddrPort(1, 8428).String()
	s.PrometheusURL = "http://" + address
	storage, err := s.run(ctx, programs.VictoriaMetrics, "-promscrape.config="+config, "-storageDataPath="+s.group.Path("victoria"),
		"-httpListenAddr="+address, "-search.latencyOffset="+max(s.speed.Of(30*time.Second), indexDelay).String())
	if err != nil {
		return err
	}
	if err := storage.WaitReady(ctx, s.scraped); err != nil {
		return err
	}
	s.Prometheus, err = s.run(ctx, programs.VMAlert, "-rule="+s.options.Rules, "-httpListenAddr="+s.network.AddrPort(1, 8880).String(),
		"-datasource.url="+s.PrometheusURL, "-datasource.queryStep="+s.speed.Of(5*time.Minute).String(),
		"-remoteWrite.url="+s.PrometheusURL, "-remoteWrite.flushInterval="+s.speed.Of(5*time.Second).String(),
		"-notifier.url="+s.AlertmanagerURL, "-external.url=http://127.0.0.1", "-external.label=cluster="+Cluster, "-external.label=region=north")
	return err
}
