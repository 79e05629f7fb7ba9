package read

import (
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var (
	timeStatusKey = Key{"runtime", "TimeStatuses.v1alpha1.talos.dev", "node"}
	adjtimeKey    = Key{"runtime", "AdjtimeStatuses.v1alpha1.talos.dev", "node"}
)

var timeSync = &Reader{
	Input:  state.Machines,
	Fill:   Into(func(n *state.TalosNode) *state.View[bool] { return &n.TimeSynced }, readTimeSynced),
	Repeat: func(n *state.TalosNode) bool { return n.TimeSynced.Fresh() && !n.TimeSynced.Data },
}

func readTimeSynced(j *Job) (bool, error) {
	var spec struct {
		Synced   bool `yaml:"synced"`
		Disabled bool `yaml:"syncDisabled"`
	}
	_, err := Get(j, timeStatusKey, &spec)
	return spec.Synced || spec.Disabled, err
}

var clockOffset = &Reader{
	Input:  state.Networks,
	Fill:   Into(func(n *state.TalosNode) *state.View[time.Duration] { return &n.ClockOffset }, readClockOffset),
	Budget: budget(10),
	Rarely: true,
}

func readClockOffset(j *Job) (time.Duration, error) {
	var spec struct {
		Offset time.Duration `yaml:"offset"`
	}
	_, err := Get(j, adjtimeKey, &spec)
	return spec.Offset, unlessAbsent(err)
}
