// Package alerting runs a real Prometheus with the shipped rules, and a real
// Alertmanager with the shipped configuration, and collects what they send.
package alerting

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/lab/loopback"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

// Cluster is the value of the cluster label on what Prometheus scrapes.
const Cluster = "lab"

const (
	scrapeInterval = 15 * time.Second
	// exampleReceiver is where alerts/alertmanager.yml sends its notifications.
	exampleReceiver = "127.0.0.1:5001"
)

// Options say what to scrape, and how fast.
type Options struct {
	// Target is the exporter's host and port.
	Target string
	// Speed divides every wait and interval. It is RealTime or Fast.
	Speed Speed
	// Notify, if set, is called for each alert that starts or resolves.
	Notify func(Notification)
	// Rules, if set, is a pattern of rule files to load in place of the shipped one.
	Rules string
	// TargetNode, if set, is a target label called node.
	TargetNode string
	// VMAlert has VictoriaMetrics and vmalert take the place of Prometheus.
	VMAlert bool
}

// Stack is a running Prometheus and Alertmanager.
type Stack struct {
	*Receiver
	Prometheus, Alertmanager *process.Process
	// PrometheusURL and AlertmanagerURL lead to their APIs.
	PrometheusURL, AlertmanagerURL string

	options Options
	speed   Speed
	group   *process.Group
	network *loopback.Network
}

// Start returns once Prometheus has scraped the target and found Alertmanager.
func Start(ctx context.Context, options Options) (*Stack, error) {
	network, err := loopback.NewNetwork()
	if err != nil {
		return nil, err
	}
	group, err := process.NewGroup()
	if err != nil {
		return nil, errors.Join(err, network.Close())
	}
	receiver, err := listen(network.AddrPort(1, 5001).String(), options.Notify)
	if err != nil {
		return nil, errors.Join(err, group.Close(), network.Close())
	}
	s := &Stack{Receiver: receiver, options: options, speed: options.Speed, group: group, network: network}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stack) start(ctx context.Context) error {
	if err := s.startAlertmanager(ctx, s.network.AddrPort(1, 9093).String()); err != nil {
		return err
	}
	if s.options.Rules == "" {
		rules, err := s.speed.rules()
		if err != nil {
			return err
		}
		if s.options.Rules, err = s.group.WriteFile("rules.yml", rules); err != nil {
			return err
		}
	}
	if s.options.VMAlert {
		return s.startVictoria(ctx)
	}
	if err := s.configurePrometheus(Cluster); err != nil {
		return err
	}
	return s.startPrometheus(ctx)
}

// Close stops both programs and removes their data.
func (s *Stack) Close() error {
	return errors.Join(s.group.Close(), s.server.Close(), s.network.Close())
}

func (s *Stack) startAlertmanager(ctx context.Context, address string) error {
	root, err := programs.Root()
	if err != nil {
		return err
	}
	example, err := os.ReadFile(filepath.Join(root, "alerts", "alertmanager.yml"))
	if err != nil {
		return err
	}
	config, err := s.group.WriteFile("alertmanager.yml", []byte(strings.ReplaceAll(s.speed.Scale(string(example)), exampleReceiver, s.address)))
	if err != nil {
		return err
	}
	s.AlertmanagerURL = "http://" + address
	s.Alertmanager, err = s.run(ctx, programs.Alertmanager,
		"--config.file="+config, "--storage.path="+s.group.Path("alertmanager"), "--web.listen-address="+address, "--cluster.listen-address=")
	if err != nil {
		return err
	}
	return s.Alertmanager.WaitReady(ctx, func(ctx context.Context) error {
		_, err := get(ctx, s.AlertmanagerURL+"/-/ready")
		return err
	})
}

const prometheusConfig = `
global: {scrape_interval: %s}
rule_files: [%q]
alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}
scrape_configs:
  - job_name: talos-health-exporter
    static_configs: [{targets: [%q], labels: {cluster: %s, node: %q}}]
`

func (s *Stack) configurePrometheus(cluster string) error {
	_, err := s.group.WriteFile("prometheus.yml", fmt.Appendf(nil, prometheusConfig, model.Duration(s.speed.Of(scrapeInterval)),
		s.options.Rules, strings.TrimPrefix(s.AlertmanagerURL, "http://"), s.options.Target, cluster, s.options.TargetNode))
	return err
}

func (s *Stack) startPrometheus(ctx context.Context) (err error) {
	address := s.network.AddrPort(1, 9090).String()
	s.PrometheusURL = "http://" + address
	s.Prometheus, err = s.run(ctx, programs.Prometheus, "--config.file="+s.group.Path("prometheus.yml"), "--storage.tsdb.path="+s.group.Path("prometheus"),
		"--web.listen-address="+address, "--rules.alert.for-grace-period="+s.speed.Of(10*time.Minute).String())
	if err != nil {
		return err
	}
	return s.Prometheus.WaitReady(ctx, func(ctx context.Context) error {
		if found, err := get(ctx, s.PrometheusURL+"/api/v1/alertmanagers"); err != nil || !strings.Contains(string(found), s.AlertmanagerURL) {
			return errors.Join(errors.New("it has not found Alertmanager"), err)
		}
		return s.scraped(ctx)
	})
}

func (s *Stack) scraped(ctx context.Context) error { return s.Holds(ctx, "up == 1") }

// Holds returns an error unless the expression has a result now.
func (s *Stack) Holds(ctx context.Context, expr string) error {
	body, err := get(ctx, s.PrometheusURL+"/api/v1/query?query="+url.QueryEscape(expr))
	if err != nil {
		return err
	}
	var answer struct{ Data struct{ Result model.Vector } }
	if err := json.Unmarshal(body, &answer); err != nil || len(answer.Data.Result) == 0 {
		return errors.Join(fmt.Errorf("not true: %s", expr), err)
	}
	return nil
}

// RestartPrometheus stops it gracefully, and starts it on the same data.
func (s *Stack) RestartPrometheus(ctx context.Context) error {
	if err := s.Prometheus.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	s.Prometheus.Wait()
	return s.startPrometheus(ctx)
}

// Rename gives the target another cluster label.
func (s *Stack) Rename(cluster string) error {
	return errors.Join(s.configurePrometheus(cluster), s.Prometheus.Signal(syscall.SIGHUP))
}

func (s *Stack) run(ctx context.Context, program programs.Program, args ...string) (*process.Process, error) {
	path, err := program.Path(ctx)
	if err != nil {
		return nil, err
	}
	return s.group.Start(program.Name, exec.Command(path, args...))
}

// Query evaluates an expression at each second from since until now.
func (s *Stack) Query(ctx context.Context, expr string, since time.Time) (model.Matrix, error) {
	parameters := url.Values{"query": {expr}, "start": {fmt.Sprint(since.Unix())}, "end": {fmt.Sprint(time.Now().Unix())}, "step": {"1"}}
	body, err := get(ctx, s.PrometheusURL+"/api/v1/query_range?"+parameters.Encode())
	if err != nil {
		return nil, err
	}
	var answer struct{ Data struct{ Result model.Matrix } }
	err = json.Unmarshal(body, &answer)
	return answer.Data.Result, err
}

func get(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %.300s", req.URL.Path, resp.Status, body)
	}
	return body, err
}
