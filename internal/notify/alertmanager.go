package notify

import (
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/taloshealthexporter/talos-health-exporter/alerts"
)

// maxExplained is how many alerts of a message carry their evidence and fix.
const maxExplained = 20

// apiAlert is an alert as Alertmanager takes it.
type apiAlert struct {
	Labels      model.LabelSet `json:"labels"`
	Annotations model.LabelSet `json:"annotations"`
	StartsAt    time.Time      `json:"startsAt"`
	EndsAt      time.Time      `json:"endsAt"`
}

func (m *message) apiAlerts() []apiAlert {
	list := make([]apiAlert, len(m.alerts))
	for i, a := range m.alerts {
		texts := map[model.LabelName]string{
			"summary": a.Alert.Summary, "description": a.Description() + "\n" + m.reason(), "runbook_url": m.runbook(),
		}
		if a.firing() && i < maxExplained {
			for _, b := range m.briefs(a) {
				texts["root_cause"] += strings.Join(b.Facts, "\n") + "\n"
				texts["evidence"] += strings.Join(b.Evidence, "\n") + "\n"
				texts["fix"] += b.Fix + "\n"
			}
		}
		list[i] = apiAlert{Labels: a.labels, Annotations: model.LabelSet{}, StartsAt: a.began.UTC(), EndsAt: a.ended.UTC()}
		for name, text := range texts {
			if text = strings.TrimSpace(text); text != "" {
				list[i].Annotations[name] = model.LabelValue(text)
			}
		}
	}
	return list
}

func forAlertmanager(m *message, to *url.URL, _ string) request {
	list := m.apiAlerts()
	for i := range list {
		if list[i].EndsAt.IsZero() {
			// As Prometheus does: an alert outlasts three lost requests, and not its sender.
			list[i].EndsAt = time.Now().Add(4 * refreshInterval).UTC()
		}
	}
	const path = "/api/v2/alerts"
	if !strings.HasSuffix(to.Path, path) {
		to = to.JoinPath(path)
	}
	return postJSON(to, list)
}

// webhookBody is version 4 of what Alertmanager sends to a webhook.
type webhookBody struct {
	Version           string            `json:"version"`
	GroupKey          string            `json:"groupKey"`
	TruncatedAlerts   int               `json:"truncatedAlerts"`
	Status            model.AlertStatus `json:"status"`
	Receiver          string            `json:"receiver"`
	GroupLabels       model.LabelSet    `json:"groupLabels"`
	CommonLabels      model.LabelSet    `json:"commonLabels"`
	CommonAnnotations model.LabelSet    `json:"commonAnnotations"`
	ExternalURL       string            `json:"externalURL"`
	Alerts            []webhookAlert    `json:"alerts"`
}

type webhookAlert struct {
	Status model.AlertStatus `json:"status"`
	apiAlert
	GeneratorURL string `json:"generatorURL"`
	Fingerprint  string `json:"fingerprint"`
}

func forWebhook(m *message, to *url.URL, receiver string) request {
	list := m.apiAlerts()
	body := webhookBody{
		Version: "4", Status: model.AlertResolved, Receiver: receiver,
		GroupLabels: list[0].Labels.Clone(), CommonLabels: list[0].Labels.Clone(), CommonAnnotations: list[0].Annotations.Clone(),
	}
	maps.DeleteFunc(body.GroupLabels, func(name model.LabelName, _ model.LabelValue) bool {
		return name != model.AlertNameLabel && name != alerts.ClusterLabel
	})
	body.GroupKey = "{}:" + body.GroupLabels.String()
	for _, a := range list {
		status := model.AlertResolved
		if a.EndsAt.IsZero() {
			status, body.Status = model.AlertFiring, model.AlertFiring
		}
		keepShared(body.CommonLabels, a.Labels)
		keepShared(body.CommonAnnotations, a.Annotations)
		body.Alerts = append(body.Alerts, webhookAlert{Status: status, apiAlert: a, Fingerprint: a.Labels.Fingerprint().String()})
	}
	return postJSON(to, body)
}

func keepShared(common, other model.LabelSet) {
	maps.DeleteFunc(common, func(name model.LabelName, value model.LabelValue) bool { return other[name] != value })
}
