package admission

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

// The API server creates these two classes and refuses to delete them.
const (
	clusterCritical = "system-cluster-critical"
	nodeCritical    = "system-node-critical"
)

type priorities struct {
	byName        map[string]*schedulingv1.PriorityClass
	globalDefault *schedulingv1.PriorityClass
}

func indexPriorities(classes []*schedulingv1.PriorityClass) priorities {
	p := priorities{byName: make(map[string]*schedulingv1.PriorityClass, len(classes))}
	for _, class := range classes {
		p.byName[class.Name] = class
		// A race can leave several defaults, and then the lowest applies.
		if class.GlobalDefault && (p.globalDefault == nil || class.Value < p.globalDefault.Value) {
			p.globalDefault = class
		}
	}
	return p
}

// className is the class that pod has once admitted.
func (p priorities) className(pod *corev1.Pod) string {
	if pod.Spec.PriorityClassName == "" && p.globalDefault != nil {
		return p.globalDefault.Name
	}
	return pod.Spec.PriorityClassName
}

func (p priorities) judge(v *Verdict, r request) {
	if len(p.byName) == 0 {
		return
	}
	name := p.className(r.pod)
	class := p.byName[name]
	switch {
	case class != nil:
		if set, given := disagreement(&r.pod.Spec, class.Value, class.PreemptionPolicy); set != "" {
			role := "its"
			if r.pod.Spec.PriorityClassName == "" {
				role = "the default"
			}
			v.refuse(Refusal{cause.PriorityClass, objectOf("PriorityClass", &class.ObjectMeta),
				fmt.Sprintf("the pod sets %s, but %s PriorityClass %s gives %s", set, role, name, given), true})
		}
	case name == "":
		preempt := corev1.PreemptLowerPriority
		if set, given := disagreement(&r.pod.Spec, 0, &preempt); set != "" {
			v.refuse(Refusal{cause.PriorityClass, r.podObject(),
				fmt.Sprintf("the pod sets %s, but names no PriorityClass and so must have %s", set, given), true})
		}
	case name != clusterCritical && name != nodeCritical:
		v.refuse(Refusal{cause.PriorityClass, Object{Kind: "PriorityClass", Name: name},
			fmt.Sprintf("the pod names PriorityClass %s, which does not exist", name), true})
	}
}

// disagreement describes what spec sets against what admission computes, or
// returns empty strings when they agree.
func disagreement(spec *corev1.PodSpec, priority int32, preemption *corev1.PreemptionPolicy) (set, given string) {
	if spec.Priority != nil && *spec.Priority != priority {
		return fmt.Sprintf("priority %d", *spec.Priority), fmt.Sprint(priority)
	}
	if spec.PreemptionPolicy != nil && preemption != nil && *spec.PreemptionPolicy != *preemption {
		return fmt.Sprintf("preemptionPolicy %s", *spec.PreemptionPolicy), string(*preemption)
	}
	return "", ""
}
