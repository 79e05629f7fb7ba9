package chart

import (
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube"
)

// collectorsOff returns the values that turn off all collectors but one.
func collectorsOff(except string) string {
	var values []string
	for _, c := range collector.All {
		if c.Name != except {
			values = append(values, "collectors."+c.Name+"=false")
		}
	}
	return strings.Join(values, ",")
}

func TestClusterRoleIsExactlyWhatTheCollectorsRead(t *testing.T) {
	cases := map[string][]collector.Collector{"": collector.All, "collectors." + collector.All[0].Name + "=false": collector.All[1:]}
	for _, c := range collector.All {
		cases[collectorsOff(c.Name)] = []collector.Collector{c}
	}
	for values, enabled := range cases {
		inputs, _ := check.Inputs(collector.Of(enabled...))
		needed, granted := kube.Rules(inputs), only[rbacv1.ClusterRole](t, render(t, "--set="+values), "ClusterRole").Rules
		if enough, missing := validation.Covers(granted, needed); !enough {
			t.Errorf("with %q the role lacks %v", values, missing)
		}
		if tight, extra := validation.Covers(needed, granted); !tight {
			t.Errorf("with %q the role needlessly grants %v", values, extra)
		}
	}
}

func TestPodLogsArePermittedOnlyWhenAskedForAndInKubeSystem(t *testing.T) {
	if strings.Contains(string(render(t)), "pods/log") {
		t.Error("they are permitted by default")
	}
	objects := render(t, "--set=rbac.podLogs=true")
	role, binding := only[rbacv1.Role](t, objects, "Role"), only[rbacv1.RoleBinding](t, objects, "RoleBinding")
	if got := fmt.Sprint(role.Namespace, role.Rules[0].Verbs, role.Rules[0].Resources, len(role.Rules)); got != "kube-system[get] [pods/log] 1" {
		t.Errorf("the role is %s", got)
	}
	if binding.Namespace != role.Namespace || binding.RoleRef.Name != role.Name {
		t.Errorf("the binding is %+v", binding)
	}
}
