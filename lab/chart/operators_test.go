package chart

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	monitoringv1 "github.com/prometheus-operator/prometheus-operator/pkg/apis/monitoring/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// strictly decodes as an API server does: by case, and with no field left over.
func strictly[T any](t *testing.T, m manifest, kind string) (object T) {
	t.Helper()
	unknown, err := strictjson.UnmarshalStrict(only[json.RawMessage](t, m, kind), &object)
	if err != nil || len(unknown) > 0 {
		t.Fatalf("%s: %v %v", kind, err, unknown)
	}
	return object
}

func TestThePrometheusOperatorsTypesTakeEveryVariant(t *testing.T) {
	for _, file := range variants(t) {
		m := render(t, "--values="+file, "--set=serviceMonitor.enabled=true,prometheusRule.enabled=true")
		monitor, rule := strictly[monitoringv1.ServiceMonitor](t, m, "ServiceMonitor"), strictly[monitoringv1.PrometheusRule](t, m, "PrometheusRule")
		if monitor.Namespace != "kube-system" && !reflect.DeepEqual(monitor.Spec.NamespaceSelector.MatchNames, []string{"kube-system"}) {
			t.Errorf("%s: a monitor in %s does not find the Service", file, monitor.Namespace)
		}
		for _, group := range rule.Spec.Groups {
			for _, r := range group.Rules {
				if r.Alert != "" && r.Labels["namespace"] != rule.Namespace {
					t.Fatalf("%s: an AlertmanagerConfig in %s would not route %s", file, rule.Namespace, r.Alert)
				}
			}
		}
	}
}

func TestOtherOperatorsGetTheSame(t *testing.T) {
	type object struct {
		Metadata metav1.ObjectMeta
		Spec     json.RawMessage
	}
	m := render(t, variant("other-operators"), "--set=serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboards.enabled=true")
	renamed := strings.NewReplacer("relabelings", "relabelConfigs", "Relabelings", "RelabelConfigs")
	for theirs, ours := range map[string]string{"VMRule": "PrometheusRule", "VMServiceScrape": "ServiceMonitor"} {
		got, want := only[object](t, m, theirs), string(only[object](t, m, ours).Spec)
		if got.Metadata.Namespace != "default" || string(got.Spec) != renamed.Replace(want) {
			t.Errorf("%s in %s differs from %s", theirs, got.Metadata.Namespace, ours)
		}
	}
	sources := renderedDashboards(t, m)
	boards := objects[struct{ Spec struct{ JSON string } }](t, m, "GrafanaDashboard")
	for _, board := range boards {
		delete(sources, strings.TrimSpace(board.Spec.JSON))
	}
	if len(sources) > 0 {
		t.Errorf("%d dashboards have no GrafanaDashboard", len(sources))
	}
}

func TestRoutesAndThePolicyLeadToThePod(t *testing.T) {
	m := render(t, variant("other-operators"))
	service, pod := only[corev1.Service](t, m, "Service"), deployment(t, m).Spec.Template
	if backend := strictly[networkingv1.Ingress](t, m, "Ingress").Spec.Rules[0].HTTP.Paths[0].Backend.Service; backend.Name != service.Name || backend.Port.Name != service.Spec.Ports[0].Name {
		t.Errorf("the Ingress leads to %+v", backend)
	}
	type rule struct {
		BackendRefs []struct {
			Name string
			Port int32
		}
	}
	if backend := only[struct{ Spec struct{ Rules []rule } }](t, m, "HTTPRoute").Spec.Rules[0].BackendRefs[0]; backend.Name != service.Name || backend.Port != service.Spec.Ports[0].Port {
		t.Errorf("the HTTPRoute leads to %+v", backend)
	}
	policy := strictly[networkingv1.NetworkPolicy](t, m, "NetworkPolicy").Spec
	if !labels.SelectorFromSet(policy.PodSelector.MatchLabels).Matches(labels.Set(pod.Labels)) || len(policy.Ingress[0].From) != 1 ||
		policy.Ingress[0].Ports[0].Port.StrVal != pod.Spec.Containers[0].Ports[0].Name || len(policy.Egress) != 1 {
		t.Errorf("the policy is %+v", policy)
	}
}

func TestExtrasReachTheManifests(t *testing.T) {
	m := render(t, variant("other-operators"))
	pod := deployment(t, m).Spec.Template.Spec
	if !reflect.DeepEqual(pod.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "shared"}, {Name: "own"}}) || pod.Containers[0].EnvFrom[0].SecretRef.Name != "omni" {
		t.Errorf("got %+v and %+v", pod.ImagePullSecrets, pod.Containers[0].EnvFrom)
	}
	if secrets := objects[corev1.Secret](t, m, "Secret"); len(secrets) != 2 || secrets[0].Name != name+"-object" || secrets[1].Name != name+"-text" {
		t.Errorf("got %+v", secrets)
	}
}

func TestWhatTheExporterSendsToAlertmanagerTakesTheSameRoutes(t *testing.T) {
	const receiver = "prometheusRule.alertLabels.tier=1,config.notify.receivers[0].url=http://127.0.0.2,config.notify.receivers[0].type="
	for values, want := range map[string]map[string]string{
		receiver + "alertmanager": {"namespace": "kube-system", "tier": "1"},
		receiver + "alertmanager,config.notify.labels.namespace=,config.notify.labels.site=a": {"namespace": "", "tier": "1", "site": "a"},
		receiver + "slack": nil,
	} {
		var config struct {
			Notify struct{ Labels map[string]string }
		}
		noError(t, yaml.Unmarshal([]byte(only[corev1.ConfigMap](t, render(t, "--set="+values), "ConfigMap").Data["config.yaml"]), &config))
		if !reflect.DeepEqual(config.Notify.Labels, want) {
			t.Errorf("%s: got %v", values, config.Notify.Labels)
		}
	}
}
