package config

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestNotify(t *testing.T) {
	c, err := load(t, `
notify:
  when: always
  labels: {cluster: "", replica: 1}
  receivers:
    - {type: slack, url_file: slack-url}
    - {type: slack, name: ops, url: "https://chat.example.test/a"}
    - type: slack
      url: https://chat.example.test/b
      http_config:
        proxy_url: http://proxy.example.test:3128
        basic_auth: {username: me, password: 1234}
        tls_config: {insecure_skip_verify: true, min_version: TLS13}
  heartbeat: {url: "https://beat.example.test/ok", fail_url_file: /etc/notify/fail}
`)
	if err != nil {
		t.Fatal(err)
	}
	n, client := c.Notify, c.Notify.Receivers[2].HTTP
	if r := n.Receivers; r[0].Name != "slack" || r[1].Name != "ops" || r[2].Name != "slack-2" || !filepath.IsAbs(r[0].URLFile) ||
		n.When != Always || n.MinSeverity != "warning" || n.Labels["replica"] != "1" || n.Heartbeat.FailURLFile != "/etc/notify/fail" {
		t.Errorf("%+v", n)
	}
	if !client.TLSConfig.InsecureSkipVerify || !client.FollowRedirects || client.BasicAuth.Password != "1234" || client.ProxyURL.Port() != "3128" {
		t.Errorf("%+v", client)
	}
}

func TestMistakesInNotifyNameTheirLineAndNoURL(t *testing.T) {
	const (
		url  = "https://example.test/s3cret"
		list = "receivers:\n    - "
		hook = list + "type: webhook\n      url: " + url + "\n      "
	)
	for text, want := range map[string]string{
		"when: never":                          "line 2: notify.when: want one of unscraped, always",
		"min_severity: info":                   "line 2: notify.min_severity: want one of warning, critical",
		"repeat_interval: 60":                  "line 2: notify.repeat_interval: want a duration",
		"labels: {my-team: a}":                 "line 2: notify.labels.my-team: want a label name",
		"heartbeat: " + url:                    "line 2: notify.heartbeat: want keys with values",
		"heartbeat: {fail_url: '" + url + "'}": "line 2: notify.heartbeat: url or url_file is missing",

		list + url:                                                           "line 3: notify.receivers[0]: want keys with values",
		list + "type: " + url:                                                "line 3: notify.receivers[0].type: want one of webhook,",
		list + "url: " + url:                                                 "line 3: notify.receivers[0]: type is missing",
		list + "type: slack":                                                 "line 3: notify.receivers[0]: url or url_file is missing",
		list + "{type: slack, '" + url + "'}":                                "line 3: notify.receivers[0].[URL]: unknown key",
		list + "{type: ntfy, url: ntfy.test/s3cret}":                         "line 3: notify.receivers[0].url: want a URL that starts",
		list + "{type: ntfy, url_file: '" + url + "'}":                       "line 3: notify.receivers[0].url_file: want the path of a file",
		hook + "url_file: a":                                                 "line 3: notify.receivers[0]: give url or url_file, not both",
		hook + "name: heartbeat":                                             `line 3: notify.receivers[0]: the name "heartbeat" is taken`,
		hook + "http_config: {tls: {}}":                                      "line 5: notify.receivers[0].http_config.tls: unknown key",
		hook + "http_config: {follow_redirects: maybe}":                      "line 5: notify.receivers[0].http_config.follow_redirects: want true or false",
		hook + "http_config: {tls_config: {ca_file: no}}":                    "line 5: notify.receivers[0].http_config: ",
		hook + "http_config: {proxy_url: 'http://a:s3cret@b:c'}":             "line 5: notify.receivers[0].http_config.proxy_url: ",
		hook + "http_config: {basic_auth: {username: a}, authorization: {}}": "line 5: notify.receivers[0].http_config: at most one of",
	} {
		_, err := load(t, "notify:\n  "+text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s:\n got %v\nwant %s", text, err, want)
		}
	}
}
