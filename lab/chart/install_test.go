package chart

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/controlplane"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

// site is a cluster to install into. It has no kubelet: lab/kubelet runs the pod.
type site struct{ *cluster.Cluster }

func TestOnARealAPIServer(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.TalosShape)
	noError(t, err)
	defer func() { noError(t, c.Close()) }()
	// The lab's own role has the chart's name.
	noError(t, c.Client.RbacV1().ClusterRoleBindings().Delete(t.Context(), cluster.ExporterRole, metav1.DeleteOptions{}))
	noError(t, c.Client.RbacV1().ClusterRoles().Delete(t.Context(), cluster.ExporterRole, metav1.DeleteOptions{}))

	s := site{c}
	t.Run("the defaults need no CRD, and the notes say what is off", s.installsBare)
	t.Run("Pod Security", s.admitsPod)
	t.Run("each collector sees under its own role", s.grantsEnoughForEach)
	t.Run("faults are seen under the full role", s.grantsEnoughForFaults)
	t.Run("every variant and manifest installs, given the CRDs", s.installsWithCRDs)
}

func (s site) install(t *testing.T, flags ...string) (notes string) {
	t.Helper()
	return run(t, programs.Helm, append([]string{"upgrade", "--install", "--reset-values", name, chartDir, "--namespace=kube-system", "--kubeconfig=" + s.AdminKubeconfig}, flags...)...)
}

func (s site) installsBare(t *testing.T) {
	notes := s.install(t)
	for _, want := range []string{"talos.serviceAccount.create=true", "serviceMonitor.enabled=true", "prometheusRule.enabled=true", "dashboards.enabled=true"} {
		if !strings.Contains(notes, want) {
			t.Errorf("the notes lack %s:\n%s", want, notes)
		}
	}
}

// admitsPod makes pods, because Pod Security only warns about a Deployment.
func (s site) admitsPod(t *testing.T) {
	for _, c := range []struct {
		namespace, level, values string
		admitted                 bool
	}{
		// Talos exempts kube-system, which comes to the same.
		{"kube-system", "privileged", "", true},
		{"baseline", "baseline", "", true},
		{"restricted", "restricted", "talos.existingSecret=a,web.existingSecret=b,config.version=1", true},
		{"baseline", "baseline", "hostNetwork=true", false},
		{"privileged", "privileged", "hostNetwork=true,priorityClassName=system-cluster-critical", true},
	} {
		noError(t, s.Apply(t.Context(), fmt.Sprintf(`
apiVersion: v1
kind: Namespace
metadata: {name: %[1]s, labels: {pod-security.kubernetes.io/enforce: %s}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: %[1]s, name: %[3]s}`, c.namespace, c.level, name)))
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: podOf(t, "--namespace="+c.namespace, "--set="+c.values)}
		_, err := s.Client.CoreV1().Pods(c.namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if c.admitted && err != nil || !c.admitted && !strings.Contains(fmt.Sprint(err), "violates PodSecurity") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

// startExporter runs the binary as the chart's ServiceAccount, with the pod's choice of collectors.
func (s site) startExporter(t *testing.T) *exporter.Exporter {
	t.Helper()
	installed, err := s.Client.AppsV1().Deployments("kube-system").Get(t.Context(), name, metav1.GetOptions{})
	noError(t, err)
	pod, options := installed.Spec.Template.Spec, s.Exporter
	options.Kubeconfig, err = s.WriteKubeconfig("chart", s.EndpointURL(), controlplane.Identity{User: "system:serviceaccount:kube-system:" + pod.ServiceAccountName})
	noError(t, err)
	for _, arg := range pod.Containers[0].Args {
		if strings.HasPrefix(arg, "--no-collector.") {
			options = options.With(arg)
		}
	}
	e, err := exporter.Start(t.Context(), options)
	noError(t, err)
	t.Cleanup(func() { noError(t, e.Close()) })
	return e
}

func (s site) grantsEnoughForEach(t *testing.T) {
	for _, c := range collector.All {
		t.Run(c.Name, func(t *testing.T) {
			s.install(t, "--set="+collectorsOff(c.Name))
			e := s.startExporter(t)
			_, err := e.Wait(t.Context(), exporter.Want{Gauges: []exporter.Gauge{{Name: "collector_success", Sum: 1}}})
			noError(t, err)
			if strings.Contains(strings.ToLower(e.Log()), "forbidden") {
				t.Errorf("a request was refused:\n%s", e.Log())
			}
		})
	}
}

func (s site) grantsEnoughForFaults(t *testing.T) {
	s.install(t)
	e := s.startExporter(t)
	for _, fault := range []scenario.Scenario{scenario.LimitRange, scenario.Flannel, scenario.RBACDeleted} {
		noError(t, fault.Inject(t.Context(), s.Cluster))
		_, err := e.Wait(t.Context(), fault.Want)
		noError(t, err)
		noError(t, fault.Fix(t.Context(), s.Cluster))
	}
}

func (s site) installsWithCRDs(t *testing.T) {
	for _, crd := range [][3]string{
		{"monitoring.coreos.com", "v1", "ServiceMonitor"}, {"monitoring.coreos.com", "v1", "PrometheusRule"}, {"talos.dev", "v1alpha1", "ServiceAccount"},
		{"operator.victoriametrics.com", "v1beta1", "VMRule"}, {"operator.victoriametrics.com", "v1beta1", "VMServiceScrape"},
		{"grafana.integreatly.org", "v1beta1", "GrafanaDashboard"}, {"gateway.networking.k8s.io", "v1", "HTTPRoute"},
	} {
		group, version, kind := crd[0], crd[1], crd[2]
		noError(t, s.Apply(t.Context(), fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[4]s.%[1]s, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[4]s}
  versions:
    - {name: %[2]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`,
			group, version, kind, strings.ToLower(kind)+"s")))
		noError(t, process.Poll(t.Context(), func(context.Context) error {
			_, err := s.Client.Discovery().ServerResourcesForGroupVersion(group + "/" + version)
			return err
		}))
	}
	for _, file := range variants(t) {
		if notes := s.install(t, "--values="+file); strings.Contains(file, "talos-stack") && strings.Contains(notes, "OFF") {
			t.Errorf("everything is on, and the notes say:\n%s", notes)
		}
	}
	run(t, programs.Helm, "uninstall", name, "--namespace=kube-system", "--kubeconfig="+s.AdminKubeconfig)
	for file := range manifests {
		run(t, programs.Kubectl, "apply", "--kubeconfig="+s.AdminKubeconfig, "--filename="+filepath.Join(repository, file))
	}
}
