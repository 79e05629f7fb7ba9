package alerting

import (
	"context"
	"fmt"

	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

const victoriaConfig = `
global: {scrape_interval: %s}
scrape_configs:
  - job_name: talos-health-exporter
    static_configs: [{targets: [%q], labels: {node: scraper}}]
`

// startVictoria gives the cluster its name by an external label, and the target a label called node.
func (s *Stack) startVictoria(ctx context.Context) error {
	config, err := s.group.WriteFile("scrape.yml", fmt.Appendf(nil, victoriaConfig, model.Duration(s.speed.Of(scrapeInterval)), s.options.Target))
	if err != nil {
		return err
	}
	address := s.network.AddrPort(1, 8428).String()
	s.PrometheusURL = "http://" + address
	storage, err := s.run(ctx, programs.VictoriaMetrics, "-promscrape.config="+config, "-storageDataPath="+s.group.Path("victoria"),
		"-httpListenAddr="+address)
	if err != nil {
		return err
	}
	if err := storage.WaitReady(ctx, s.scraped); err != nil {
		return err
	}
	s.Prometheus, err = s.run(ctx, programs.VMAlert, "-rule="+s.options.Rules, "-httpListenAddr="+s.network.AddrPort(1, 8880).String(),
		"-datasource.url="+s.PrometheusURL, "-remoteWrite.url="+s.PrometheusURL,
		"-notifier.url="+s.AlertmanagerURL, "-external.url=http://127.0.0.1", "-external.label=cluster="+Cluster, "-external.label=region=north")
	return err
}
