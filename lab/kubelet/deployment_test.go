package kubelet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/pki"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// exporterPods returns a field of each of the exporter's pods.
func exporterPods(t *testing.T, field string) string {
	t.Helper()
	return kubectl(t, "-n", "kube-system", "get", "pods", "-l", "app.kubernetes.io/name=talos-health-exporter", "-o", "jsonpath={.items[*]"+field+"}")
}

func (n *node) install(t *testing.T) {
	helm(t, "install")
	metrics, err := pod.Scrape(t.Context())
	check(t, err)
	check(t, exporter.Gauge{Name: "build_info", Labels: exporter.Labels{"version": version(t), "revision": "abc1234"}, Sum: 1}.Verify(metrics))

	fromNetwork := &exporter.Exporter{Address: nodeAddress + ":10650"}
	_, err = fromNetwork.Scrape(t.Context())
	check(t, err)
	if _, err := fromNetwork.Report(t.Context()); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("the findings should be refused at the node's address; got: %v", err)
	}
	forward := n.start(t, "port-forward", path(t, programs.Kubectl), "-n", "kube-system", "port-forward", "deployment/talos-health-exporter", "10682:10650")
	defer forward.Kill()
	check(t, forward.WaitReady(t.Context(), func(ctx context.Context) error {
		_, err := (&exporter.Exporter{Address: "127.0.0.1:10682"}).Report(ctx)
		return err
	}))
}

// failsOver proves by a change that the exporter still sees, and does not just remember.
func (n *node) failsOver(t *testing.T) {
	n.inCluster.Stop()
	n.addPod(t, "late")
	eventually(t, "a new failure is seen through the API server's own address", reports(mirrorRefused.And(exporter.Want{
		Findings: []finding.Labels{flannelFault, {Problem: "apiserver_down", Cause: "route_broken", Subject: inClusterAddress.String()}},
		Gauges:   []exporter.Gauge{{Name: "cni_sandbox_failing_pods", Sum: float64(len(stuckPods) + 1)}},
	})))
	kubectl(t, "delete", "pod", "late", "--force", "--grace-period=0")
}

// rollsOut replaces the pod while the CNI and Service routing are both broken.
// The new one has no memory, and no event says why the silent pod is stuck.
func (n *node) rollsOut(t *testing.T) {
	before := exporterPods(t, ".metadata.name")
	helm(t, "upgrade", "kubernetes.kubePrism=true")
	if after := exporterPods(t, ".metadata.name"); strings.Contains(after, before) {
		t.Fatalf("the pods were %s, and are %s", before, after)
	}
	unexplained := exporter.Want{
		Findings: []finding.Labels{{Problem: "sandbox_failing", Cause: finding.Unknown, Node: nodeName}},
		Allowed:  []finding.Labels{flannelFault},
	}
	// It finds restarted only while that pod has an event, which by now depends on the kubelet's version.
	eventually(t, "a new exporter finds the pods, and guesses no cause", func(ctx context.Context) error {
		return errors.Join(reports(unexplained.And(mirrorRefused))(ctx), names(ctx, podsWithoutIP))
	})
}

func (n *node) drains(t *testing.T) {
	if restarts := exporterPods(t, ".status.containerStatuses[0].restartCount"); restarts != "0" {
		t.Errorf("the exporter restarted %s times", restarts)
	}
	kubectl(t, "drain", nodeName, "--force", "--timeout="+waitLimit.String())
	eventually(t, "the next pod stays off the drained node", func(context.Context) error {
		if reason := exporterPods(t, `.status.conditions[?(@.type=="PodScheduled")].reason`); reason != "Unschedulable" {
			return fmt.Errorf("its reason is %q", reason)
		}
		return nil
	})
	kubectl(t, "uncordon", nodeName)
	eventually(t, "the exporter is back", reports(exporter.Want{}))
}

// readsLateCredential upgrades before the talosconfig's Secret exists. The pod
// becomes ready although it is blind to Talos, and the kubelet has no password.
func (n *node) readsLateCredential(t *testing.T) {
	get := n.secureWeb(t)
	helm(t, "upgrade", "kubernetes.kubePrism=true", "web.existingSecret=web", "talos.existingSecret=reader", "config.thresholds.etcd_raft_lag=2000")
	shows := func(password, want string) func(context.Context) error {
		return func(ctx context.Context) error {
			body, err := get(ctx, password)
			if err == nil && !strings.Contains(body, want) {
				return fmt.Errorf("/metrics lacks %s", want)
			}
			return err
		}
	}
	check(t, shows("wrong", "Unauthorized")(t.Context()))
	eventually(t, "the exporter says that it is blind to Talos", shows("right", `talos_health_collector_success{collector="apid"} 0`))

	talosconfig, err := n.talos.Talosconfig(standin.Credential{})
	check(t, err)
	kubectl(t, "-n", "kube-system", "create", "secret", "generic", "reader", "--from-file=config="+n.write(t, "talosconfig", talosconfig))
	eventually(t, "the same pod reads Talos", shows("right", `talos_health_apid_up{node="cp1"} 1`))
	if restarts := exporterPods(t, ".status.containerStatuses[0].restartCount"); restarts != "0" {
		t.Errorf("the exporter restarted %s times", restarts)
	}
}

// secureWeb makes a Secret for TLS and a password, and returns a way to scrape with them.
func (n *node) secureWeb(t *testing.T) func(ctx context.Context, password string) (string, error) {
	serving, err := n.CA.Issue(pki.Request{Name: "exporter", Addresses: []netip.Addr{netip.MustParseAddr(nodeAddress)}})
	check(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
	check(t, err)
	config := fmt.Appendf(nil, "tls_server_config: {cert_file: tls.crt, key_file: tls.key}\nbasic_auth_users: {prometheus: %q}\n", hash)
	kubectl(t, "-n", "kube-system", "create", "secret", "generic", "web", "--from-file="+n.write(t, "web-config.yml", config),
		"--from-file="+n.write(t, "tls.crt", serving.Cert), "--from-file="+n.write(t, "tls.key", serving.Key))

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(n.CA.Cert)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	return func(ctx context.Context, password string) (string, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+nodeAddress+":10650/metrics", nil)
		if err != nil {
			return "", err
		}
		request.SetBasicAuth("prometheus", password)
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
}
