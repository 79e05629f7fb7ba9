package programs

import (
	"cmp"
	"os"
	"regexp"
	"runtime"
	"strings"
)

// KubernetesVersion is the release that the lab runs, such as 1.34.3. The
// environment variable LAB_KUBERNETES_VERSION selects another, such as 1.29.4.
var KubernetesVersion = strings.TrimPrefix(cmp.Or(os.Getenv("LAB_KUBERNETES_VERSION"), "1.34.3"), "v")

const talosctlRelease = "https://github.com/siderolabs/talos/releases/download/v1.12.6/"

// The programs that the lab can provide.
var (
	Etcd = Program{
		Name: "etcd", versionArgs: []string{"--version"}, accepted: regexp.MustCompile(`etcd Version: 3\.([6-9]|\d\d)\.`),
		sources: []source{goTool("etcd", "go.etcd.io/etcd/server/v3", "etcd")},
		install: "etcd 3.6",
	}
	KubeAPIServer         = kubernetes("kube-apiserver", "kubernetes-server", envtest())
	KubeControllerManager = kubernetes("kube-controller-manager", "kubernetes-server")
	KubeScheduler         = kubernetes("kube-scheduler", "kubernetes-server")
	Kubelet               = kubernetes("kubelet", "kubernetes-node")
	Kubectl               = Program{
		Name: "kubectl", versionArgs: []string{"version", "--client"}, accepted: regexp.MustCompile(`Client Version: v1\.(2[89]|[3-9]\d)\.`),
		sources: []source{conda("kubernetes-client", KubernetesVersion), envtest(), kubernetesRelease("kubectl")},
		install: "kubectl 1.28 or later",
	}
	Talosctl = Program{
		Name: "talosctl", versionArgs: []string{"version", "--client", "--short"}, accepted: regexp.MustCompile(`v1\.1[23]\.`),
		sources: []source{
			conda("talosctl", "1.12.6"),
			download("talosctl", "1.12.6", talosctlRelease+"talosctl-"+runtime.GOOS+"-"+runtime.GOARCH, talosctlRelease+"sha256sum.txt"),
		},
		install: "talosctl 1.12",
	}
	Prometheus   = prometheus3("prometheus")
	Promtool     = prometheus3("promtool")
	Prometheus2  = prometheus2("prometheus")
	Promtool2    = prometheus2("promtool")
	Alertmanager = Program{
		Name: "alertmanager", versionArgs: []string{"--version"}, accepted: regexp.MustCompile(`(version |alertmanager@v)0\.(2[5-9]|[3-9]\d)\.`),
		sources: []source{goInstall("alertmanager", "github.com/prometheus/alertmanager/cmd/alertmanager", "v0.31.1")},
		install: "Alertmanager 0.25 or later",
	}
	VictoriaMetrics  = victoria("victoria-metrics")
	VMAlert          = victoria("vmalert")
	KubeStateMetrics = Program{
		Name: "kube-state-metrics", versionArgs: []string{"version"}, accepted: regexp.MustCompile(`v2\.20\.`),
		sources: []source{goInstall("kube-state-metrics", "k8s.io/kube-state-metrics/v2", "v2.20.0")},
		install: "kube-state-metrics 2.20",
	}
	Helm = Program{
		Name: "helm", versionArgs: []string{"version", "--short"}, accepted: regexp.MustCompile(`(?m)(^|@)v4\.`),
		sources: []source{conda("kubernetes-helm", "4.2.0"), goInstall("helm", "helm.sh/helm/v4/cmd/helm", "v4.2.0")},
		install: "Helm 4",
	}
	// GolangciLint also accepts "(devel)", which is all that conda-forge's build says.
	GolangciLint = Program{
		Name: "golangci-lint", versionArgs: []string{"version"}, accepted: regexp.MustCompile(`(version v?|@v)2\.(1[2-9]|[2-9]\d)\.|version \(devel\)`),
		sources: []source{conda("golangci-lint", "2.12.2"), goInstall("golangci-lint", "github.com/golangci/golangci-lint/v2/cmd/golangci-lint", "v2.12.2")},
		install: "golangci-lint 2.12 or later",
	}
	Actionlint = Program{
		Name: "actionlint", versionArgs: []string{"-version"}, accepted: regexp.MustCompile(`(?m)(^|@)v?1\.([7-9]|\d\d)\.`),
		sources: []source{conda("actionlint", "1.7.12"), goInstall("actionlint", "github.com/rhysd/actionlint/cmd/actionlint", "v1.7.12")},
		install: "actionlint 1.7 or later",
	}
)

// All lists every program.
var All = []Program{
	Etcd, KubeAPIServer, KubeControllerManager, KubeScheduler, Kubelet, Kubectl, Talosctl,
	Prometheus, Promtool, Prometheus2, Promtool2, Alertmanager, VictoriaMetrics, VMAlert, KubeStateMetrics, Helm, GolangciLint, Actionlint,
}

// kubernetesMinor is KubernetesVersion without its patch level.
func kubernetesMinor() string {
	parts := strings.Split(KubernetesVersion, ".")
	return strings.Join(parts[:min(2, len(parts))], ".")
}

func kubernetes(name, condaPackage string, others ...source) Program {
	return Program{
		Name: name, versionArgs: []string{"--version"},
		accepted: regexp.MustCompile(`Kubernetes v` + regexp.QuoteMeta(kubernetesMinor()) + `\.`),
		sources:  append(append([]source{conda(condaPackage, KubernetesVersion)}, others...), kubernetesRelease(name)),
		install:  name + " " + kubernetesMinor(),
	}
}

func kubernetesRelease(name string) source {
	url := "https://dl.k8s.io/release/v" + KubernetesVersion + "/bin/" + runtime.GOOS + "/" + runtime.GOARCH + "/" + name
	return download(name, KubernetesVersion, url, url+".sha256")
}

// prometheus3 leaves out service discovery, which is most of the build's time.
// Prometheus 3.N is version v0.3NN of its module.
func prometheus3(name string) Program {
	return Program{
		Name: name, versionArgs: []string{"--version"}, accepted: regexp.MustCompile(`version 3\.|prometheus@v0\.3\d\d\.`),
		sources: []source{goTool("prometheus", "github.com/prometheus/prometheus/cmd/"+name, name, "-tags", "remove_all_sd")},
		install: "Prometheus 3",
	}
}

func prometheus2(name string) Program {
	return Program{
		Name: name + "2", file: name, versionArgs: []string{"--version"}, accepted: regexp.MustCompile(`version 2\.(4[2-9]|5\d)\.`),
		sources: []source{debian("prometheus"), prometheusRelease("2.42.0")},
		install: "Prometheus 2.42",
	}
}

// victoria goes by the help, since Debian's build prints no version.
func victoria(name string) Program {
	return Program{
		Name: name, versionArgs: []string{"-help"}, accepted: regexp.MustCompile(`docs\.victoriametrics\.com`),
		sources: []source{debian("victoria-metrics"), goInstall(name, "github.com/VictoriaMetrics/VictoriaMetrics/app/"+name, "v1.151.0")},
		install: "VictoriaMetrics 1.79 or later",
	}
}

func prometheusRelease(version string) source {
	release := "https://github.com/prometheus/prometheus/releases/download/v" + version + "/"
	return archive("prometheus", version, release+"prometheus-"+version+"."+runtime.GOOS+"-"+runtime.GOARCH+".tar.gz", release+"sha256sums.txt")
}
