package monitor

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// An object is an admission or RBAC object.
type object struct {
	kind, namespace, name string
	created               time.Time
	edit                  state.Edit
	// content is what has an effect, and leaves out status and most metadata.
	content any
}

func (o object) ref() string { return finding.ObjectRef(o.kind, o.namespace, o.name) }

func (o object) event(kind finding.EventKind, verb string, edit state.Edit) finding.Event {
	e := finding.Event{Time: edit.At, Kind: kind, Subject: o.ref(), Manager: edit.Manager, Summary: o.ref() + " was " + verb}
	if edit.Manager != "" {
		e.Summary += " by " + edit.Manager
	}
	return e
}

// objectInputs lists the objects of each input that can bear on the cluster's own pods.
var objectInputs = []struct {
	input   state.Input
	kind    finding.EventKind
	objects func(*state.Kubernetes) []object
}{
	{state.Policies, finding.AdmissionChanged, policyObjects},
	{state.Webhooks, finding.AdmissionChanged, webhookObjects},
	{state.RBAC, finding.RBACChanged, rbacObjects},
}

// isSystem leaves out the namespaces of workloads, which come and go all day.
func isSystem(namespace string) bool {
	return namespace == "" || strings.HasPrefix(namespace, "kube-")
}

func policyObjects(k *state.Kubernetes) (objects []object) {
	add := func(kind string, meta *metav1.ObjectMeta, content any) {
		if isSystem(meta.Namespace) {
			objects = append(objects, object{kind, meta.Namespace, meta.Name, meta.CreationTimestamp.Time, state.LastEdit(meta), content})
		}
	}
	policies := &k.Policies.Data
	for _, o := range policies.Namespaces {
		if isSystem(o.Name) {
			add("Namespace", &o.ObjectMeta, o.Labels)
		}
	}
	for _, o := range policies.LimitRanges {
		add("LimitRange", &o.ObjectMeta, &o.Spec)
	}
	for _, o := range policies.ResourceQuotas {
		add("ResourceQuota", &o.ObjectMeta, &o.Spec)
	}
	for _, o := range policies.PriorityClasses {
		add("PriorityClass", &o.ObjectMeta, [2]any{o.Value, o.GlobalDefault})
	}
	for _, o := range policies.CELPolicies {
		// Its validations are not kept, so any write counts.
		add("ValidatingAdmissionPolicy", &o.ObjectMeta, o)
	}
	for _, o := range policies.CELBindings {
		add("ValidatingAdmissionPolicyBinding", &o.ObjectMeta, &o.Spec)
	}
	return objects
}

func webhookObjects(k *state.Kubernetes) (objects []object) {
	for _, hook := range k.Webhooks.Data {
		kind, meta := hook.Object().Kind, &hook.Configuration
		// The hooks of one configuration are side by side.
		if last := len(objects) - 1; last < 0 || objects[last].kind != kind || objects[last].name != meta.Name {
			objects = append(objects, object{kind, "", meta.Name, meta.CreationTimestamp.Time, state.LastEdit(meta), []state.Webhook(nil)})
		}
		spec, o := *hook, &objects[len(objects)-1]
		spec.Configuration, spec.Backend, spec.Endpoints = metav1.ObjectMeta{}, 0, nil
		o.content = append(o.content.([]state.Webhook), spec)
	}
	return objects
}

func rbacObjects(k *state.Kubernetes) (objects []object) {
	for _, o := range k.RBAC.Data {
		if isSystem(o.Namespace) {
			objects = append(objects, object{o.Kind, o.Namespace, o.Name, o.Created, o.Edit, [3]any{&o.Rules, &o.RoleRef, &o.Subjects}})
		}
	}
	return objects
}

// objectChanges notices objects that are created, changed or deleted.
type objectChanges map[state.Input]map[state.RBACKey]object

func (t *objectChanges) update(c *state.Cluster) (events []finding.Event) {
	if *t == nil {
		*t = objectChanges{}
	}
	for _, source := range objectInputs {
		if !c.Fresh(source.input) {
			continue
		}
		before := (*t)[source.input]
		current := make(map[state.RBACKey]object, len(before))
		for _, o := range source.objects(c.Kube) {
			key := state.RBACKey{Kind: o.kind, Namespace: o.namespace, Name: o.name}
			current[key] = o
			switch old, known := before[key]; {
			case before == nil:
			case !known || !old.created.Equal(o.created):
				events = append(events, o.event(source.kind, "created", o.edit))
			case reflect.DeepEqual(old.content, o.content):
			case o.edit.At.After(old.edit.At) || o.edit.Manager != old.edit.Manager && o.edit.At.Equal(old.edit.At):
				events = append(events, o.event(source.kind, "changed", o.edit))
			default:
				// The write left no record, and the last writer is not to blame for it.
				events = append(events, o.event(source.kind, "changed", state.Edit{At: c.Now}))
			}
			delete(before, key)
		}
		for _, o := range before {
			events = append(events, o.event(source.kind, "deleted", state.Edit{At: c.Now}))
		}
		(*t)[source.input] = current
	}
	slices.SortFunc(events, func(a, b finding.Event) int { return cmp.Compare(a.Subject, b.Subject) })
	return events
}

// recordedObjectChanges are the last write to each object.
func recordedObjectChanges(c *state.Cluster, wanted func(time.Time) bool) (events []finding.Event) {
	for _, source := range objectInputs {
		if !c.Fresh(source.input) {
			continue
		}
		for _, o := range source.objects(c.Kube) {
			verb := "changed"
			if o.edit.At.Sub(o.created) <= time.Second {
				verb = "created"
			}
			// What the API server makes for itself at its start is no change.
			if wanted(o.edit.At) && o.edit.Manager != state.KubeAPIServer {
				events = append(events, o.event(source.kind, verb, o.edit))
			}
		}
	}
	return events
}
