package notify

import (
	"net/url"
	"regexp"
	"strings"
)

// Limits, in characters, of which there are never more than bytes.
const (
	slackLimit   = 4000
	discordLimit = 2000
)

var (
	// defuse puts a space of no width into what would mention a crowd or a user, or end the code block.
	defuse = strings.NewReplacer(
		"@everyone", "@\u200beveryone", "@here", "@\u200bhere", "@channel", "@\u200bchannel", "@all", "@\u200ball",
		"<!", "<\u200b!", "<@", "<\u200b@", "<#", "<\u200b#", "``", "`\u200b`\u200b",
	)
	slackEntities  = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	mattermostHook = regexp.MustCompile(`/hooks/[a-z0-9]{26}$`)
)

// forSlack puts what comes from the cluster in code, since Mattermost and
// Discord cannot be told to leave markup alone.
func forSlack(m *message, to *url.URL, _ string) request {
	limit, escape := slackLimit, func(text string) string { return slackEntities.Replace(defuse.Replace(text)) }
	switch {
	case strings.HasSuffix(to.Path, "/slack"):
		limit = discordLimit
	case mattermostHook.MatchString(to.Path):
		// In Markdown's code an entity shows as it is written, and would spoil a command.
		escape = defuse.Replace
	}
	head := escape(m.title("`"+strings.ReplaceAll(m.cluster, "`", "'")+"`")) + "\n```\n"
	tail := "\n```"
	if !m.resolved() && m.runbook() != "" {
		tail += "\nRunbook: " + m.runbook()
	}
	return postJSON(to, struct {
		Text        string `json:"text"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: head + m.text(limit-len(head)-len(tail), escape) + tail})
}
