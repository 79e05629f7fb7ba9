package chart

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

func TestVariantsLintAndRenderTheSameTwice(t *testing.T) {
	for _, file := range variants(t) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			run(t, programs.Helm, "lint", "--strict", chartDir, "--values="+file)
			// Flux renders for the cluster that it finds, and helm template for none.
			other := render(t, "--values="+file, "--is-upgrade", "--kube-version=1.28.0-eks-1", "--api-versions=monitoring.coreos.com/v1,talos.dev/v1alpha1")
			if render(t, "--values="+file) != other {
				t.Error("the output depends on more than the values")
			}
		})
	}
}

func TestTheExporterAcceptsEachVariant(t *testing.T) {
	for _, file := range variants(t) {
		m := render(t, "--values="+file)
		config := "{}"
		for _, configMap := range objects[corev1.ConfigMap](t, m, "ConfigMap") {
			if text, has := configMap.Data["config.yaml"]; has {
				config = text
			}
		}
		args := []string{"--config.check", "--config.file=" + write(t, "config.yaml", config)}
		for _, arg := range deployment(t, m).Spec.Template.Spec.Containers[0].Args {
			if !strings.Contains(arg, "config.file=") {
				args = append(args, arg)
			}
		}
		if result, err := exporter.Run(t.Context(), args...); err != nil || result.ExitCode != 0 {
			t.Errorf("%s: %v: %s", file, err, result)
		}
	}
}

func TestMistakesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"replicaCount=2":                         "replicaCount",
		"serviceMonitor.enable=true":             "enable",
		"talos.serviceAccount.enabled=true":      "enabled",
		"image.digest=4f53":                      "digest",
		"hostNetwork=yes":                        "hostNetwork",
		"collectors.mirrorPod=false":             "mirrorPod",
		"config.ignore.node={spare}":             "node",
		"config.thresholds.etcd_raft_lag=many":   "etcd_raft_lag",
		"resources.limit.memory=1Gi":             "limit",
		"resources.limits.memory=512m":           "memory",
		"web.port=443":                           "port",
		"clusterLabel=my-cluster":                "clusterLabel",
		"clusterLabel=node":                      "clusterLabel",
		"prometheusRule.alertLabels.collector=x": "collector",
		"clusterLabel=name":                      "clusterLabel",

		"prometheusRule.alerts.TalosMirrorPodMising.enabled=false": "TalosMirrorPodMising",
		"prometheusRule.alerts.TalosApidDown.disabled=true":        "disabled",
		"prometheusRule.alerts.TalosApidDown.for=5minutes":         "5minutes",
		"prometheusRule.alerts.TalosApidDown.labels.node=x":        "node",

		"prometheusRule.enabled=true,prometheusRule.alertLabels.cluster=a": "serviceMonitor.clusterName",
		"talos.serviceAccount.create=true,talos.existingSecret=reader":     "not both",
		"talos.endpoints={127.0.0.2}":                                      "need a credential",
		"kubernetes.kubePrism=true,hostNetwork=false":                      "needs the host's network",
		"kubernetes.kubePrism=true,kubernetes.server=https://127.0.0.2":    "not both",
		"serviceMonitor.enabled=true,serviceMonitor.scheme=https":          "web.existingSecret",
		"serviceAccount.create=false":                                      "serviceAccount.name",
		"prometheusRule.enabled=true,collectors.node=false":                "collectors.node",
		"config.notify.heartbeat.url_file=/etc/notify/beat":                "notify.existingSecret",
		"ingress.enabled=true,ingress.hosts={a.example.com}":               "logs and events",
		"ingress.enabled=true,web.findings=all":                            "ingress.hosts",
		"httpRoute.enabled=true,web.findings=all":                          "parentRefs",
		"networkPolicy.enabled=true":                                       "no effect on the host's network",
		collectorsOff(""):                                                  "every collector",
	} {
		_, err := try(t, programs.Helm, templateArgs("--set="+values)...)
		if err == nil {
			t.Errorf("%s was accepted", values)
		} else if _, said, _ := strings.Cut(err.Error(), "\n"); !strings.Contains(said, want) {
			t.Errorf("the error does not say %q: %v", want, err)
		}
	}
}

func TestNotifyingNeedsNoClusterDNSAndFollowsItsSecret(t *testing.T) {
	for _, hostNetwork := range []string{"true", "false"} {
		pod := deployment(t, render(t, "--values="+filepath.Join(chartDir, "ci", "notify-values.yaml"), "--set=hostNetwork="+hostNetwork)).Spec.Template.Spec
		if pod.DNSPolicy != corev1.DNSDefault {
			t.Errorf("hostNetwork=%s: dnsPolicy is %q", hostNetwork, pod.DNSPolicy)
		}
		// The kubelet does not renew a file that is mounted by subPath.
		if !slices.ContainsFunc(pod.Containers[0].VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/etc/notify" && m.SubPath == "" }) {
			t.Errorf("mounts: %v", pod.Containers[0].VolumeMounts)
		}
	}
}

// --set makes a number or a boolean of whatever looks like one.
func TestNamesThatLookLikeNumbersStayText(t *testing.T) {
	m := manifest(run(t, programs.Helm, "template", "123", chartDir, "--namespace=456", "--set=podLabels.tier=1,podAnnotations.on=true,commonLabels.year=2030"))
	pod := deployment(t, m).Spec.Template
	if pod.Labels["app.kubernetes.io/instance"] != "123" || pod.Labels["tier"] != "1" || pod.Labels["year"] != "2030" || pod.Annotations["on"] != "true" {
		t.Errorf("labels %v, annotations %v", pod.Labels, pod.Annotations)
	}
}
