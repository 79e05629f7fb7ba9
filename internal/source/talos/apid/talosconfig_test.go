package apid

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newPair returns a self-signed certificate and its key, as a talosconfig has them.
func newPair(t *testing.T, expiry time.Time) (crt, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: expiry.Add(-time.Hour), NotAfter: expiry}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	encode := func(kind string, der []byte) string {
		return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("CERTIFICATE", certificate), encode("ED25519 PRIVATE KEY", secret)
}

func configText(crt, key string) string {
	return fmt.Sprintf("context: a\ncontexts:\n  a:\n    endpoints: [127.0.0.1]\n    nodes: [127.0.0.2]\n    ca: %s\n    crt: %[1]s\n    key: %s\n", crt, key)
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestABadTalosconfigIsRefusedInOneLine(t *testing.T) {
	crt, key := newPair(t, time.Now())
	_, otherKey := newPair(t, time.Now())
	good := configText(crt, key)
	for name, c := range map[string]struct {
		text string
		opts Options
		want string
	}{
		"empty":           {text: "", want: "no contexts"},
		"not YAML":        {text: good + "  ]: [", want: "malformed YAML"},
		"a kubeconfig":    {text: "clusters: []\ncontexts: [{name: a}]\n", want: "looks like a kubeconfig"},
		"only a key":      {text: key, want: "line 1"},
		"key as a list":   {text: strings.Replace(good, "[127.0.0.1]", key, 1), want: "line 4"},
		"unknown context": {text: good, opts: Options{Context: "b"}, want: `no context "b"; it has: a`},
		"empty context":   {text: "context: a\ncontexts:\n  a:\n", want: "no client certificate"},
		"no endpoints":    {text: strings.Replace(good, "127.0.0.1", "", 1), want: "no endpoints"},
		"bad endpoint":    {text: good, opts: Options{Endpoints: []string{"cp1:port"}}, want: `endpoint "cp1:port"`},
		"bad node":        {text: good, opts: Options{Nodes: []string{"cp1/x"}}, want: `node "cp1/x"`},
		"cut key":         {text: configText(crt, key[:41]), want: "key is not base64"},
		"another key":     {text: configText(crt, otherKey), want: "does not match"},
		"key as ca":       {text: strings.Replace(good, crt, key, 1), want: "ca holds no PEM certificate"},
		"binary":          {text: "\x00\x01\x02\x00\x00\x00", want: "malformed YAML"},
	} {
		t.Run(name, func(t *testing.T) {
			c.opts.Talosconfig = writeFile(t, c.text)
			_, err := NewPool(c.opts, nil)
			if text := fmt.Sprint(err); !strings.Contains(text, c.want) || !strings.Contains(text, c.opts.Talosconfig) ||
				strings.Contains(text, "\n") || strings.Contains(text, key[:7]) {
				t.Errorf("got %q, want %q", text, c.want)
			}
		})
	}
}

func TestATalosconfigReadsAsPeopleSaveIt(t *testing.T) {
	expiry := time.Now().Add(time.Hour).Truncate(time.Second)
	clean := configText(newPair(t, expiry))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), wide} {
		file, err := openTalosconfig(Options{Talosconfig: writeFile(t, text), Nodes: []string{"a,b", "[::1]:50000"}})
		must(t, err)
		if c := file.current; !c.expiry.Equal(expiry) || !slices.Equal(c.endpoints, []string{"127.0.0.1:50000"}) ||
			!slices.Equal(c.nodes, []string{"a", "b", "::1"}) {
			t.Errorf("got %+v", c)
		}
	}
}

func TestNoPrefixOfAFileReplacesTheLastGoodOne(t *testing.T) {
	expiry := time.Now().Add(time.Hour)
	path := writeFile(t, configText(newPair(t, expiry)))
	file, err := openTalosconfig(Options{Talosconfig: path})
	must(t, err)
	before, next := file.current, configText(newPair(t, expiry))
	// The last few bytes encode no more than the key's final line break.
	for length := range len(next) - 5 {
		must(t, os.WriteFile(path, []byte(next[:length]), 0o600))
		if file.reload(); file.current != before || file.err == nil {
			t.Fatalf("accepted %d of %d bytes", length, len(next))
		}
	}
	must(t, os.WriteFile(path, []byte(next), 0o600))
	if file.reload(); file.current == before || file.err != nil {
		t.Errorf("the whole file was not loaded: %v", file.err)
	}
}

func TestWhereTheTalosconfigIsLookedFor(t *testing.T) {
	home := t.TempDir()
	usual := filepath.Join(home, ".talos", "config")
	t.Setenv("TALOSCONFIG", "")
	t.Setenv("TALOS_HOME", "")
	for _, dir := range []string{"", home} {
		t.Setenv("HOME", dir)
		if _, err := NewPool(Options{}, nil); !errors.Is(err, ErrNotConfigured) {
			t.Errorf("with HOME=%q: got %v", dir, err)
		}
	}
	if made, _ := os.ReadDir(home); len(made) > 0 {
		t.Errorf("created %v", made)
	}

	must(t, os.Mkdir(filepath.Dir(usual), 0o700))
	must(t, os.WriteFile(usual, []byte("context: \"\"\ncontexts: {}\n"), 0o600))
	if _, err := NewPool(Options{}, nil); !errors.Is(err, ErrNotConfigured) {
		t.Errorf("with the blank file that talosctl leaves: got %v", err)
	}
	must(t, os.WriteFile(usual, []byte(configText(newPair(t, time.Now()))), 0o600))
	_, err := NewPool(Options{}, nil)
	must(t, err)

	t.Setenv("TALOSCONFIG", filepath.Join(home, "later"))
	pool, err := NewPool(Options{Logger: slog.New(slog.DiscardHandler)}, nil)
	must(t, err)
	pool.Update(time.Now(), nil, true)
	if err := pool.Blind(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a named file that is absent: got %v", err)
	}
}

func TestDialAddress(t *testing.T) {
	for endpoint, want := range map[string]string{
		"127.0.0.1":                     "127.0.0.1:50000",
		"127.0.0.1:50001":               "127.0.0.1:50001",
		"0:0::1":                        "[::1]:50000",
		"[::1]":                         "[::1]:50000",
		"[::1]:7":                       "[::1]:7",
		"cp.example.invalid:9":          "cp.example.invalid:9",
		"https://omni.example.invalid":  "omni.example.invalid:443",
		"https://u:p@example.invalid:8": "example.invalid:8",
		"grpc://example.invalid":        "example.invalid:50000",
		"example.invalid:99999":         "",
		":50000":                        "",
	} {
		if got, err := dialAddress(endpoint); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v, want %q", endpoint, got, err, want)
		}
	}
	for host, want := range map[string]bool{
		"talos.default": true, "talos.default.svc": true, "talos.default.svc.cluster.local.": true,
		"talos.default.example.invalid": false, "talos": false,
	} {
		if isServiceName(host) != want {
			t.Errorf("isServiceName(%q) is not %v", host, want)
		}
	}
}
