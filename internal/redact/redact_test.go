package redact

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestTextRemovesCredentials(t *testing.T) {
	for text, want := range map[string]string{
		`joining with k3x9qa.0a1b2c3d4e5f6g7h failed`:                           `joining with [redacted] failed`,
		`object /v1/Secret/bootstrap-token-k3x9qa: EOF`:                         `object /v1/Secret/bootstrap-token-[redacted]: EOF`,
		`User "system:bootstrap:k3x9qa" cannot`:                                 `User "system:bootstrap:[redacted]" cannot`,
		`Get "https://ci:s3cret@git.example.com/a.yaml": EOF`:                   `Get "https://[redacted]@git.example.com/a.yaml": EOF`,
		`Get "https://ci:s3/cret@git.example.com/a.yaml": EOF`:                  `Get "https://[redacted]@git.example.com/a.yaml": EOF`,
		`Get "https://example.com/a.yaml?sig=Zm9v&timeout=5s&Zm9v": EOF`:        `Get "https://example.com/a.yaml?sig=[redacted]&timeout=5s&[redacted]": EOF`,
		`Authorization: Bearer abcdefghijklmnop`:                                `Authorization: Bearer [redacted]`,
		`token eyJhbGciOi.eyJzdWIiOi.c2ln expired`:                              `token [redacted] expired`,
		`env DB_PASSWORD=hunter2 API_KEY=abc`:                                   `env DB_PASSWORD=[redacted] API_KEY=[redacted]`,
		`{"clientSecret": "two words"}`:                                         `{"clientSecret": "[redacted]"}`,
		`{\"token\":\"abc\"}`:                                                   `{\"token\":\"[redacted]\"}`,
		`Post "https://h.example.com/check/Ab3dEf-GhIjKlMn_OpQrSt?timeout=10s"`: `Post "https://h.example.com/check/[redacted]?timeout=10s"`,
		`http://h.example.com/0a1b2c3d4e5f60718293/a.yaml: EOF`:                 `http://h.example.com/[redacted]/a.yaml: EOF`,
		`https://h.example.com/0a1b2c3d-0a1b-4c2d-8e3f-0a1b2c3d4e5f: EOF`:       `https://h.example.com/[redacted]: EOF`,
		`password: hunter2`:                                                     `password: [redacted]`,
		"key -----BEGIN PRIVATE KEY-----\nMIIE\nvQIB":                           `key [redacted]`,
		`pushed with ghp_0123456789abcdefABCD`:                                  `pushed with [redacted]`,
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q)\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestTextKeepsOrdinaryErrors(t *testing.T) {
	for _, text := range []string{
		`Get "https://127.0.0.1:7445/api?timeout=32s": dial tcp [::1]:6443: connect: connection refused`,
		`secrets "registry" is forbidden: a mirror pod may not reference secrets`,
		`failed to fetch token: the server has asked for the client to provide credentials`,
		`failed to resolve https://registry.example.com:5000/pause@sha256:0a1b`,
		`Head "https://registry.example.com/v2/pause/manifests/sha256:0a1b2c3d4e5f60718293a4b5": EOF`,
		`Get "https://10.96.0.1:443/api/v1/namespaces/kube-system/pods/coredns-5d78c9869d-x2k4f": EOF`,
		`Get "https://10.96.0.1:443/apis/cilium.io/v2alpha1/ciliuml2announcementpolicies": EOF`,
	} {
		if got := Text(text); got != text {
			t.Errorf("Text(%q) = %q", text, got)
		}
	}
}

func TestTextMakesOnePrintableLine(t *testing.T) {
	if got, want := Text("\x1b[31mred\x1b[0m\x1b]0;title\x07\nnext\u202e\xff\x00"), "red next\uFFFD\uFFFD\uFFFD"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTextKeepsBothEndsOfALongText(t *testing.T) {
	got := Text("what failed: " + strings.Repeat("détail ", 200_000) + "because of this")
	if len(got) > MaxText || !utf8.ValidString(got) || !strings.HasPrefix(got, "what failed: ") || !strings.HasSuffix(got, "because of this") {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}

func TestTextName(t *testing.T) {
	for name, want := range map[string]string{
		"worker.kubernetescluster.example": "worker.kubernetescluster.example",
		"ClusterRole/system:talos-nodes":   "ClusterRole/system:talos-nodes",
		"[2001:db8::1]:6443":               "[2001:db8::1]:6443",
		"Secret/bootstrap-token-k3x9qa":    "Secret/bootstrap-token-[redacted]",
		"99-https://u:p@example.com/a":     "99-https://[redacted]@example.com/a",
	} {
		if got := Name(name); got != want {
			t.Errorf("Name(%q) = %q, want %q", name, got, want)
		}
	}
	if got := Name(strings.Repeat("a", 1000)); len(got) > MaxName {
		t.Errorf("a long name keeps %d bytes", len(got))
	}
}

func FuzzText(f *testing.F) {
	f.Add("https://u:p@h/?a=b \x1b[1m\xff token=x")
	f.Add(strings.Repeat("é", 9000))
	f.Fuzz(func(t *testing.T, text string) {
		got := Text(text)
		if len(got) > MaxText || !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) {
			t.Errorf("Text(%q) = %q", text, got)
		}
	})
}
