package client

import (
	"path"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// An Object is a pointer to an API type.
type Object = metav1.Object

// A Resource is a collection in the API. All that are read here are at v1.
type Resource struct {
	Group, Plural string
	// JSONOnly is for a type that has no protobuf decoder here.
	JSONOnly bool
	item     reflect.Type
}

// NewResource returns the collection whose items are of type T.
func NewResource[T any](group, plural string) Resource {
	return Resource{Group: group, Plural: plural, item: reflect.TypeFor[T]()}
}

// A Query selects objects.
type Query struct {
	Resource
	Namespace, Name, Fields, Labels string
	// Optional is for an API that a server may lack.
	Optional bool
}

func (q *Query) path() string {
	root := "/api/v1"
	if q.Group != "" {
		root = path.Join("/apis", q.Group, "v1")
	}
	if q.Namespace != "" {
		root = path.Join(root, "namespaces", q.Namespace)
	}
	return path.Join(root, q.Plural)
}

func (q *Query) options() metav1.ListOptions {
	if q.Name != "" {
		return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, q.Name).String()}
	}
	return metav1.ListOptions{FieldSelector: q.Fields, LabelSelector: q.Labels}
}

// Failure words the error of a list or a watch.
func (q *Query) Failure(verb string, err error) error {
	what := verb + " " + q.Plural
	if q.Namespace != "" {
		what += " in " + q.Namespace
	}
	return Failure(what, err)
}
