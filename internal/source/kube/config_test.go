package kube

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: home
contexts:
- {name: home, context: {cluster: home, user: me}}
- {name: work, context: {cluster: work, user: me}}
clusters:
- {name: home, cluster: {server: "https://127.0.0.1:1"}}
- {name: work, cluster: {server: "https://127.0.0.1:2"}}
users:
- {name: me, user: {token: planted}}
`

func isolate(t *testing.T) (home string) {
	home = t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", "")
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	return home
}

func writeFile(t *testing.T, path, text string) string {
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestLoadConfig(t *testing.T) {
	home := isolate(t)
	wantHost := func(credentials Credentials, want string) {
		t.Helper()
		config, _, err := LoadConfig(credentials)
		check(t, err)
		if config.Host != want || config.BearerToken != "planted" {
			t.Errorf("%+v: got %s with token %q, want %s", credentials, config.Host, config.BearerToken, want)
		}
	}
	writeFile(t, filepath.Join(home, ".kube", "config"), "")
	if _, _, err := LoadConfig(Credentials{}); !errors.Is(err, ErrNotConfigured) {
		t.Errorf("with nothing to find: got %v", err)
	}
	usual := writeFile(t, filepath.Join(home, ".kube", "config"), kubeconfig)
	wantHost(Credentials{}, "https://127.0.0.1:1")
	wantHost(Credentials{Context: "work"}, "https://127.0.0.1:2")
	wantHost(Credentials{Server: "127.0.0.1:7445"}, "https://127.0.0.1:7445")

	first := writeFile(t, filepath.Join(home, "first"), "current-context: work\n")
	t.Setenv("KUBECONFIG", strings.Join([]string{first, filepath.Join(home, "absent"), usual}, string(filepath.ListSeparator)))
	wantHost(Credentials{}, "https://127.0.0.1:2")

	windows := strings.ReplaceAll(kubeconfig, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	check(t, err)
	for _, text := range []string{"\ufeff" + windows, utf16} {
		wantHost(Credentials{Kubeconfig: writeFile(t, filepath.Join(home, "saved"), text)}, "https://127.0.0.1:1")
	}
}

func TestKubeconfigPathsAndPlugins(t *testing.T) {
	home := isolate(t)
	user := `{tokenFile: token, exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: login}}`
	token := writeFile(t, filepath.Join(home, "token"), "from a file")
	config, _, err := LoadConfig(Credentials{Kubeconfig: writeFile(t, filepath.Join(home, "config"), strings.Replace(kubeconfig, "{token: planted}", user, 1))})
	check(t, err)
	if config.BearerTokenFile != token || !config.ExecProvider.StdinUnavailable {
		t.Errorf("got token file %s and plugin %+v", config.BearerTokenFile, config.ExecProvider)
	}
}

func TestBadKubeconfig(t *testing.T) {
	path := filepath.Join(isolate(t), "config")
	_, _, err := LoadConfig(Credentials{Kubeconfig: path})
	wantError(t, err, path+": no such file")
	_, _, err = LoadConfig(Credentials{Context: "home"})
	wantError(t, err, "no kubeconfig was found")
	_, _, err = LoadConfig(Credentials{Server: "ftp://127.0.0.1"})
	wantError(t, err, "is not an address")

	check(t, os.Truncate(writeFile(t, path, kubeconfig), maxKubeconfigBytes+1))
	_, _, err = LoadConfig(Credentials{Kubeconfig: path})
	wantError(t, err, "too large")
	t.Setenv("KUBECONFIG", path+".absent")
	_, _, err = LoadConfig(Credentials{})
	wantError(t, err, path+".absent: no such file")

	changed := func(old, replacement string) string { return strings.Replace(kubeconfig, old, replacement, 1) }
	for want, text := range map[string]string{
		"no contexts":                   "",
		"malformed":                     "clusters: [\n",
		"looks like a talosconfig":      "context: a\ncontexts:\n  a: {key: planted}\n",
		"control characters":            "\x00\x01\x02\x00\x00\x00\xff\x00\x00",
		"duplicate name":                kubeconfig + "- {name: me, user: {token: planted}}\n",
		"no current-context":            changed("current-context: home", ""),
		`no context "x"; it has: home,`: changed("current-context: home", "current-context: x"),
		`names cluster "x"`:             changed("cluster: home", "cluster: x"),
		`names user "x"`:                changed("user: me", "user: x"),
		"illegal base64":                changed(`:1"`, `:1", certificate-authority-data: "!"`),
		"root certificates":             changed(`:1"`, `:1", certificate-authority-data: bm9uZQ==`),
		"absent.crt":                    changed(`:1"`, `:1", certificate-authority: absent.crt`),
		"failed to find any PEM data":   changed("token: planted", "client-certificate-data: bm9uZQ==, client-key-data: bm9uZQ=="),
	} {
		_, _, err := LoadConfig(Credentials{Kubeconfig: writeFile(t, path, text)})
		wantError(t, err, want)
		wantError(t, err, path)
		if err != nil && strings.Contains(err.Error(), "planted") {
			t.Errorf("the error shows the token: %v", err)
		}
	}
}
