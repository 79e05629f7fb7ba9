package read

import "github.com/taloshealthexporter/talos-health-exporter/internal/state"

var timeStatusKey = Key{"runtime", "TimeStatuses.v1alpha1.talos.dev", "node"}

var timeSync = &Reader{
	Input: state.Machines,
	Fill:  Into(func(n *state.TalosNode) *state.View[bool] { return &n.TimeSynced }, readTimeSynced),
	Again: func(n *state.TalosNode) bool { return n.TimeSynced.Fresh() && !n.TimeSynced.Data },
}

func readTimeSynced(j *Job) (bool, error) {
	var spec struct {
		Synced   bool `yaml:"synced"`
		Disabled bool `yaml:"syncDisabled"`
	}
	_, err := Get(j, timeStatusKey, &spec)
	return spec.Synced || spec.Disabled, err
}
