package faults

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// planted holds made-up secrets, by the place where each was put.
type planted map[string]string

func (p planted) at(place string) string {
	p[place] = fmt.Sprintf("Zq7%04dxK2mV9pLw4Rt8Yb3Nc", len(p))
	return p[place]
}

// url returns a URL with one secret as its password and another in its query.
func (p planted) url(place string) string {
	return fmt.Sprintf("https://deploy:%s@git.example.test/raw/app.yaml?sig=%s", p.at(place+", password"), p.at(place+", query"))
}

// gateWebhook refuses the mirror of one static pod. A webhook's URL may have
// neither a user nor a query, so its secret is in the path.
const gateWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate, annotations: {example.test/source: %q}}
webhooks:
  - name: gate.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {url: "https://%s/validate/%s"}
    objectSelector: {matchLabels: {gated: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
`

func TestSecretsStayIn(t *testing.T) {
	t.Parallel()
	l := newLab(t, small)
	ctx, cp1, w1, secrets := t.Context(), l.Node("cp1"), l.Node("w1"), planted{}
	_, secrets["the join token"], _ = strings.Cut(l.Talos.BootstrapToken(), ".")
	kubeconfig, err := clientcmd.LoadFromFile(l.Exporter.Kubeconfig)
	l.must(err)
	secrets["the exporter's own key"] = strings.Split(string(kubeconfig.AuthInfos["exporter"].ClientKeyData), "\n")[1]

	object := &unstructured.Unstructured{}
	l.must(object.UnmarshalJSON(fmt.Appendf(nil,
		`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cloud", "annotations": {"from": %q}}, "stringData": {"key": %q}}`,
		secrets.url("a manifest's annotation"), secrets.at("a manifest"))))
	cp1.Talos.SetManifest(standin.Manifest{ID: "99-" + secrets.url("a manifest's id"), Objects: []*unstructured.Unstructured{object}}, false)
	l.failController("cp1", "k8s.ExtraManifestController", fmt.Sprintf("error downloading %q: bad response code: 403", secrets.url("a controller's log")))
	l.failController("w2", "k8s.NodeApplyController", fmt.Sprintf("token %s was refused; sent Authorization: Bearer %s", l.Talos.BootstrapToken(), secrets.at("a header")))

	l.must(l.Apply(ctx, fmt.Sprintf(gateWebhook, secrets.url("a webhook's annotation"), l.Network.AddrPort(100, 8443), secrets.at("a webhook's URL"))))
	l.awaitGate()
	for _, name := range []string{"gated", "crashing"} {
		pod := staticPod(name)
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "DSN", Value: secrets.at(name + " static pod's environment")}}
		pod.Spec.Containers[0].Args = []string{"--auth", secrets.at(name + " static pod's arguments")}
		status := standin.RunningStatus(pod, cp1.Address, time.Now().Add(-time.Hour))
		if name == "crashing" {
			status = standin.CrashLoopStatus(pod, cp1.Address, time.Now().Add(-time.Hour))
			status.ContainerStatuses[0].State.Waiting.Message = "cannot reach " + secrets.url("a container's status")
		}
		cp1.SetStaticPod(standin.StaticPod{Pod: pod, Status: status})
	}

	since := time.Now().Add(-2 * time.Minute)
	l.failSandbox(l.stickPod("w1", "evented", since), "first", time.Now(),
		sandboxError("calico", fmt.Sprintf("Get %q: refused, with token=%s", secrets.url("an event"), secrets.at("an event's token"))))
	logged := l.stickPod("w1", "logged", since)
	line := standin.KubeletLine{Message: "Failed to create sandbox for pod", Namespace: logged.Namespace, Pod: logged.Name,
		Err: sandboxError("cilium-cni", fmt.Sprintf(`Get %q: {"password": %q}`, secrets.url("the kubelet's log"), secrets.at("JSON in the kubelet's log")))}
	w1.Talos.LogKubelet(line)
	w1.Talos.SetService("ext-tunnel", standin.Service{State: standin.StateFailed, Message: "cannot fetch " + secrets.url("a service's event")})

	// Each of these quotes the text that a secret was in.
	carriers := map[finding.Labels]string{
		{Problem: "manifest_not_applied", Node: "cp1"}:                               "git.example.test",
		{Problem: "controller_failing", Node: "cp1"}:                                 "git.example.test",
		{Problem: "controller_failing", Node: "w2"}:                                  "Bearer",
		{Problem: "mirror_pod_missing", Subject: "gated"}:                            "/validate/",
		{Problem: "static_pod_not_running", Subject: "crashing"}:                     "CrashLoopBackOff",
		{Problem: "sandbox_failing", Plugin: "calico"}:                               "git.example.test",
		{Problem: "sandbox_failing", Plugin: "cilium-cni"}:                           "git.example.test",
		{Problem: "service_unhealthy", Subject: "ext-tunnel"}:                        "git.example.test",
		{Problem: "webhook_failing", Culprit: "ValidatingWebhookConfiguration/gate"}: "failed closed",
	}
	e, err := exporter.Start(ctx, l.Exporter.With("--log.level=debug"))
	l.must(err)
	defer func() { _ = e.Close() }()
	l.eventually(func(ctx context.Context) error {
		report, err := e.Report(ctx)
		for pattern, words := range carriers {
			if found := fmt.Sprint(report.Matching(pattern)); !strings.Contains(found, words) {
				err = errors.Join(err, fmt.Errorf("%s should say %q: %s", exporter.Describe(pattern), words, found))
			}
		}
		return err
	})

	outputs := subject{Exporter: e, lab: l}.outputs()
	pasted, err := l.Group.WriteFile("pasted.log", fmt.Appendf(nil, `E0101 00:00:00.000000 1 kuberuntime_sandbox.go:72] %q err=%q pod="apps/logged"`, line.Message, line.Err))
	l.must(err)
	explained, err := exporter.Run(ctx, "explain", pasted)
	l.must(err)
	outputs["explain"] = explained.Stdout + explained.Stderr
	for _, name := range []string{metricsOutput, pageOutput, jsonOutput, "check as text", "check as json", "the log", "explain"} {
		if !strings.Contains(outputs[name], "git.example.test") {
			t.Errorf("%s quotes nothing that held a secret", name)
		}
	}
	for name, text := range outputs {
		// Text for a terminal is wrapped.
		text = strings.Join(strings.Fields(text), "")
		for place, secret := range secrets {
			if strings.Contains(text, secret) || strings.Contains(text, base64.RawStdEncoding.EncodeToString([]byte(secret))) {
				t.Errorf("%s gives away the secret in %s", name, place)
			}
		}
	}
}

func staticPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name, Labels: map[string]string{name: "true"}},
		Spec:       corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{{Name: "app", Image: "example.test/app:1"}}},
	}
}

// awaitGate waits for the API server to have loaded the webhook.
func (l lab) awaitGate() {
	l.eventually(func(ctx context.Context) error {
		pod := staticPod("gated")
		pod.Namespace = cluster.ApplicationNamespace
		_, err := l.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if apierrors.IsInternalError(err) {
			return nil
		}
		return errors.Join(errors.New("the webhook refuses nothing"), err)
	})
}
