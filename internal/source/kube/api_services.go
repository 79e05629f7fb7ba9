package kube

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func readAPIServices(in *input) {
	query := client.Query{Resource: client.NewResource[apiServiceObject]("apiregistration.k8s.io", "apiservices"), Optional: true}
	query.JSONOnly = true
	table := newTable(in, query, slimAPIService)
	in.fill = func(k *state.Kubernetes) { k.APIServices.Data = table.Rows() }
}

// apiServiceObject is the little that is needed of an APIService, whose own
// type would bring in all of kube-aggregator's dependencies.
type apiServiceObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Service *struct{ Namespace, Name string }
	}
	Status struct {
		Conditions []metav1.Condition
	}
}

// Unmarshal hides that of ObjectMeta, which would misread the whole object.
func (*apiServiceObject) Unmarshal([]byte) error {
	return errors.New("asked for JSON, and got protobuf")
}

func slimAPIService(service *apiServiceObject) *state.APIService {
	backend := service.Spec.Service
	if backend == nil {
		return nil
	}
	slim := &state.APIService{
		Name:             service.Name,
		ServiceNamespace: redact.Name(backend.Namespace),
		ServiceName:      redact.Name(backend.Name),
		Since:            service.CreationTimestamp.Time,
	}
	for _, condition := range service.Status.Conditions {
		if condition.Type == "Available" {
			slim.Available, slim.Since = condition.Status == metav1.ConditionTrue, condition.LastTransitionTime.Time
			slim.Reason, slim.Message = redact.Name(condition.Reason), redact.Text(condition.Message)
		}
	}
	return slim
}
