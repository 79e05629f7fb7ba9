package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"

	httpconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Notify says whom the exporter itself tells of alerts.
type Notify struct {
	When        string           `yaml:"when"`
	MinSeverity finding.Severity `yaml:"min_severity"`
	// RepeatInterval is how often a critical incident is told again.
	RepeatInterval Duration `yaml:"repeat_interval"`
	// Labels are added to every alert. An empty one is removed.
	Labels    map[string]string `yaml:"labels"`
	Receivers []Receiver        `yaml:"receivers"`
	Heartbeat *Heartbeat        `yaml:"heartbeat"`
}

// The values of Notify.When.
const (
	Unscraped = "unscraped"
	Always    = "always"
)

// The values of Receiver.Type.
const (
	Webhook      = "webhook"
	Alertmanager = "alertmanager"
	Slack        = "slack"
	Ntfy         = "ntfy"
)

// HeartbeatName stands for the heartbeat among the names of receivers.
const HeartbeatName = "heartbeat"

// HTTP is Prometheus's configuration of a client.
type HTTP = httpconfig.HTTPClientConfig

// Receiver is somewhere to send messages.
type Receiver struct {
	Type string `yaml:"type"`
	// Name is shown in place of the URL, which is a secret.
	Name    string            `yaml:"name"`
	URL     httpconfig.Secret `yaml:"url"`
	URLFile string            `yaml:"url_file"`
	HTTP    *HTTP             `yaml:"http_config"`
}

// Heartbeat is a dead-man service.
type Heartbeat struct {
	URL         httpconfig.Secret `yaml:"url"`
	URLFile     string            `yaml:"url_file"`
	FailURL     httpconfig.Secret `yaml:"fail_url"`
	FailURLFile string            `yaml:"fail_url_file"`
	HTTP        *HTTP             `yaml:"http_config"`
}

// URLSyntax describes what ParseURL accepts, for error messages.
const URLSyntax = "a URL that starts with http:// or https://"

// ParseURL gives no error, which would quote the secret.
func ParseURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && isPlain(text) && u.Hostname() != "" && (u.Scheme == "http" || u.Scheme == "https")
}

func (n *Notify) validate(p place) error {
	err := cmp.Or(
		oneOf(p.at("when"), n.When, Unscraped, Always),
		oneOf(p.at("min_severity"), string(n.MinSeverity), string(finding.Warning), string(finding.Critical)),
		p.at("repeat_interval").want(n.RepeatInterval > 0, DurationSyntax),
		each(p.at("receivers"), n.Receivers, (*Receiver).validate),
		n.nameReceivers(p.at("receivers")),
		n.Heartbeat.validate(p.at("heartbeat")),
	)
	for _, name := range slices.Sorted(maps.Keys(n.Labels)) {
		err = cmp.Or(err, p.at("labels").at(name).refuse(!model.LegacyValidation.IsValidLabelName(name), "want a label name: letters, digits and _"))
	}
	return err
}

// nameReceivers calls those with no name slack, slack-2 and so on.
func (n *Notify) nameReceivers(list place) error {
	taken, unnamed := map[string]bool{HeartbeatName: true}, map[string]int{}
	return each(list, n.Receivers, func(r *Receiver, p place) error {
		if r.Name == "" {
			r.Name = r.Type
			if unnamed[r.Type]++; unnamed[r.Type] > 1 {
				r.Name = fmt.Sprintf("%s-%d", r.Type, unnamed[r.Type])
			}
		}
		repeated := taken[r.Name]
		taken[r.Name] = true
		return p.refuse(repeated, fmt.Sprintf("the name %q is taken", r.Name))
	})
}

func (r *Receiver) validate(p place) error {
	return cmp.Or(
		oneOf(p.at("type"), r.Type, Webhook, Alertmanager, Slack, Ntfy),
		objectName(p.at("name"), r.Name),
		p.require("type"),
		secretURL(p, "url", r.URL, &r.URLFile),
		p.refuse(r.URL == "" && r.URLFile == "", "url or url_file is missing"),
		httpClient(p.at("http_config"), r.HTTP),
	)
}

func (h *Heartbeat) validate(p place) error {
	if h == nil {
		return nil
	}
	return cmp.Or(
		secretURL(p, "url", h.URL, &h.URLFile),
		secretURL(p, "fail_url", h.FailURL, &h.FailURLFile),
		p.refuse(h.URL == "" && h.URLFile == "", "url or url_file is missing"),
		httpClient(p.at("http_config"), h.HTTP),
	)
}

// secretURL does not read the file, since a Secret may be mounted later.
func secretURL(p place, key string, text httpconfig.Secret, file *string) error {
	_, valid := ParseURL(string(text))
	_, misplaced := ParseURL(*file)
	*file = httpconfig.JoinDir(p.index.dir, *file)
	return cmp.Or(
		p.at(key).refuse(text != "" && !valid, "want "+URLSyntax),
		p.at(key+"_file").refuse(misplaced, "want the path of a file; a URL goes under "+key),
		p.refuse(text != "" && *file != "", fmt.Sprintf("give %s or %[1]s_file, not both", key)),
	)
}

func httpClient(p place, c *HTTP) error {
	if c == nil {
		return nil
	}
	c.SetDirectory(p.index.dir)
	_, err := httpconfig.NewRoundTripperFromConfig(*c, "notify")
	return p.refuse(err != nil, fmt.Sprint(err))
}
