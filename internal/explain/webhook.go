package explain

import (
	"cmp"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/collector/apiserver"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
)

const (
	failingOpen   = "It is failing open: requests are admitted without it."
	failingClosed = "It is failing closed: the requests that it matches are refused."
)

func webhookFailure(line string) []sighting {
	text := strings.ReplaceAll(strings.ReplaceAll(line, `\x5c`, ""), `\`, "")
	name, reason := webhookAndReason(text)
	if name == "" && reason == "" {
		return nil
	}
	s := classified(apiserver.WebhookFailing.ID, cause.WebhookMessage, reason)
	s.subject, s.text = name, cmp.Or(strings.TrimSpace(reason), line)
	s.namespace, s.name = serviceInURL(reason)
	switch {
	case strings.Contains(text, "webhook, failing open"):
		s.note, s.voice = failingOpen, firstVoice
	case strings.Contains(text, "webhook, failing closed") || strings.Contains(text, "Internal error occurred"):
		s.note = failingClosed
	case strings.Contains(text, "dispatcher.go") || strings.Contains(text, "Unhandled Error"):
		// The API server logs a call that fails open a second time, as an error.
		s.voice = secondVoice
	}
	return []sighting{s}
}

// webhookAndReason returns two empty strings for text that only talks about
// failing webhooks.
func webhookAndReason(text string) (name, reason string) {
	for _, opening := range []string{"ailed calling webhook ", "ailed calling admission webhook ", "webhook, failing open ", "webhook, failing closed "} {
		_, rest, found := strings.Cut(text, opening)
		if !found {
			continue
		}
		word, reason, _ := strings.Cut(rest, " ")
		name = strings.Trim(word, `"':`)
		// A webhook's name is a domain. This one is quoted or ends a clause.
		if name != word && isName(name) {
			reason, _, _ = strings.Cut(reason, `" logger=`)
			return name, reason
		}
	}
	_, reason, _ = strings.Cut(text, "failed to call webhook: ")
	return "", reason
}

func serviceInURL(text string) (namespace, name string) {
	_, rest, _ := strings.Cut(text, "https://")
	host, _, found := strings.Cut(rest, ".svc")
	name, namespace, _ = strings.Cut(host, ".")
	if !found || !isName(name) || !isName(namespace) {
		return "", ""
	}
	return namespace, name
}
