package config

import (
	"strconv"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v4"
)

// DurationSyntax describes what ParseDuration accepts, for error messages.
const DurationSyntax = "a duration above zero, such as 500ms, 30s, 5m or 14d"

// ParseDuration reads a positive duration as either Go or Prometheus writes it.
func ParseDuration(text string) (time.Duration, bool) {
	if d, err := time.ParseDuration(text); err == nil {
		return d, d > 0
	}
	d, err := model.ParseDuration(text)
	return time.Duration(d), err == nil && d > 0
}

// Duration is a duration in the file. Like the numbers below, it may be quoted,
// and is zero if it is malformed, so that validation says what is wanted.
type Duration time.Duration

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	parsed, _ := ParseDuration(node.Value)
	*d = Duration(parsed)
	return nil
}

// A count is always decimal, where YAML would read 010 as 8.
type count int

func (c *count) UnmarshalYAML(node *yaml.Node) error {
	*c = 0
	if parsed, err := strconv.Atoi(node.Value); err == nil {
		*c = count(parsed)
	}
	return nil
}

type ratio float64

func (r *ratio) UnmarshalYAML(node *yaml.Node) error {
	parsed, _ := strconv.ParseFloat(node.Value, 64)
	*r = ratio(parsed)
	return nil
}

// UnmarshalYAML reads each threshold through the type that knows its syntax.
func (t *Thresholds) UnmarshalYAML(decode func(any) error) error {
	return decode(&struct {
		EtcdSpaceRatio    *ratio    `yaml:"etcd_space_ratio"`
		EtcdRaftLag       *count    `yaml:"etcd_raft_lag"`
		EtcdSlowWrite     *Duration `yaml:"etcd_slow_write"`
		ControllerFailing *Duration `yaml:"controller_failing"`
		CertificateExpiry *Duration `yaml:"certificate_expiry"`
		LeaseTransitions  *count    `yaml:"lease_transitions"`
	}{
		(*ratio)(&t.EtcdSpaceRatio), (*count)(&t.EtcdRaftLag), (*Duration)(&t.EtcdSlowWrite),
		(*Duration)(&t.ControllerFailing), (*Duration)(&t.CertificateExpiry), (*count)(&t.LeaseTransitions),
	})
}
