package notify

import (
	"mime"
	"net/http"
	"net/url"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// ntfyLimit is in bytes. From 4,096 on, ntfy makes an attachment of a message.
const ntfyLimit = 4095

func forNtfy(m *message, to *url.URL, _ string) request {
	priority, tag, tail := "default", "warning", ""
	switch {
	case m.lapsed():
		tag = "grey_question"
	case m.resolved():
		priority, tag = "low", "white_check_mark"
	case m.definition().Severity == finding.Critical:
		priority, tag = "urgent", "rotating_light"
	}
	if !m.resolved() && m.runbook() != "" {
		tail = "\n\nRunbook: " + m.runbook()
	}
	return request{
		method: http.MethodPost, url: to,
		header: http.Header{
			"Content-Type": {"text/plain; charset=utf-8"},
			"X-Title":      {mime.BEncoding.Encode("UTF-8", m.title(m.cluster))},
			"X-Priority":   {priority},
			"X-Tags":       {tag},
		},
		body: []byte(m.text(ntfyLimit-len(tail), func(text string) string { return text }) + tail),
	}
}
