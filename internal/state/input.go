package state

import (
	"reflect"
	"slices"
)

// Input names something that a check can ask to have read. The input tag of a
// field in Kubernetes or TalosNode says which one fills it.
type Input string

// KubeInputs and TalosInputs list every input of each source that serve can read.
var (
	KubeInputs  = inputsOf(reflect.TypeFor[Kubernetes]())
	TalosInputs = inputsOf(reflect.TypeFor[TalosNode]())
)

// FromTalos reports which source the input belongs to.
func (i Input) FromTalos() bool { return slices.Contains(TalosInputs, i) }

func inputsOf(views reflect.Type) []Input {
	var inputs []Input
	for field := range views.Fields() {
		if input := Input(field.Tag.Get("input")); input != "" && field.Tag.Get("only") == "" && !slices.Contains(inputs, input) {
			inputs = append(inputs, input)
		}
	}
	return inputs
}

var kubeFields = func() map[Input][]int {
	fields := map[Input][]int{}
	for field := range reflect.TypeFor[Kubernetes]().Fields() {
		fields[Input(field.Tag.Get("input"))] = field.Index
	}
	return fields
}()

type anyView interface{ freshness() *Freshness }

func (f *Freshness) freshness() *Freshness { return f }

// Freshness returns that of one of KubeInputs, to read or to set.
func (k *Kubernetes) Freshness(input Input) *Freshness {
	return reflect.ValueOf(k).Elem().FieldByIndex(kubeFields[input]).Addr().Interface().(anyView).freshness()
}

// Views returns the freshness of everything that is read from the node.
func (n *TalosNode) Views() []*Freshness { return viewsIn(reflect.ValueOf(n).Elem()) }

func viewsIn(parent reflect.Value) []*Freshness {
	var views []*Freshness
	for field, value := range parent.Fields() {
		if !field.IsExported() {
			continue
		}
		if view, is := value.Addr().Interface().(anyView); is {
			views = append(views, view.freshness())
		} else if value.Kind() == reflect.Struct {
			views = append(views, viewsIn(value)...)
		}
	}
	return views
}

// Outdate makes all that was read from the node merely last known.
func (n *TalosNode) Outdate() {
	for _, view := range n.Views() {
		*view = Freshness{}
	}
}
