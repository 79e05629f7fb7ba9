package apid

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"go.yaml.in/yaml/v4"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/textfile"
)

const maxTalosconfigBytes = 4 << 20

// credential is the chosen context of a talosconfig, checked and ready to use.
type credential struct {
	context          string
	endpoints, nodes []string
	tls              *tls.Config
	issued, expiry   time.Time
	// cluster tells Omni which of its clusters is meant.
	cluster string
	basic   *clientconfig.Basic
	omni    *omniAuth
}

// unusable says why the credential would be refused, if that is known without
// asking. apid's own refusal of an expired certificate looks like an outage.
func (c *credential) unusable(now time.Time) error {
	switch {
	case c.omni != nil && c.omni.err != nil:
		return c.omni.err
	case !c.expiry.IsZero() && now.After(c.expiry):
		return fmt.Errorf("the client certificate expired at %s", c.expiry.UTC().Format(time.RFC3339))
	}
	return nil
}

// talosconfig is a file that may appear, be rotated or be half written at any
// time.
type talosconfig struct {
	path string
	opts Options

	text []byte
	// current is the last good credential, and err why the file, as it is now,
	// gives none.
	current *credential
	err     error
}

// findTalosconfig returns the path that is named, or else the first usual one
// that exists.
func findTalosconfig(named string) (string, error) {
	if named = cmp.Or(named, os.Getenv(constants.TalosConfigEnvVar)); named != "" {
		return named, nil
	}
	dirs := []string{constants.ServiceAccountMountPath}
	if home, err := clientconfig.GetTalosDirectory(); err == nil {
		dirs = slices.Insert(dirs, 0, home)
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, constants.TalosconfigFilename)
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", ErrNotConfigured
}

// errNoContexts is what talosctl leaves behind when it is run with no
// talosconfig: a file that configures nothing.
var errNoContexts = errors.New("it has no contexts")

func openTalosconfig(opts Options) (*talosconfig, error) {
	path, err := findTalosconfig(opts.Talosconfig)
	if err != nil {
		return nil, err
	}
	file := &talosconfig{path: path, opts: opts}
	file.reload()
	named := cmp.Or(opts.Talosconfig, os.Getenv(constants.TalosConfigEnvVar), opts.Context) != ""
	switch {
	case errors.Is(file.err, errNoContexts) && !named:
		return nil, ErrNotConfigured
	case file.err != nil && !errors.Is(file.err, fs.ErrNotExist):
		return nil, file.err
	}
	return file, nil
}

// reload compares content, since a Secret's mount is rotated by swapping a
// symbolic link, which leaves the file's own times alone.
func (t *talosconfig) reload() {
	text, err := textfile.Read(t.path, maxTalosconfigBytes)
	if err != nil {
		t.text, t.err = nil, fmt.Errorf("talosconfig: %w", err)
		return
	}
	if t.text != nil && bytes.Equal(text, t.text) {
		return
	}
	t.text = text
	parsed, err := parseTalosconfig(text, t.opts)
	if err != nil {
		t.err = fmt.Errorf("talosconfig %s: %w", t.path, err)
		return
	}
	t.current, t.err = parsed, nil
}

func parseTalosconfig(text []byte, opts Options) (*credential, error) {
	// clientconfig.FromBytes panics on a context that is empty, which a
	// half-written file can have.
	var config clientconfig.Config
	if err := yaml.NewDecoder(bytes.NewReader(text)).Decode(&config); err != nil && !errors.Is(err, io.EOF) {
		if kubeconfigKey.Match(text) {
			return nil, errors.New("it looks like a kubeconfig; give it to --kubeconfig")
		}
		return nil, read.YAMLError(err)
	}
	if len(config.Contexts) == 0 {
		return nil, errNoContexts
	}
	name := cmp.Or(opts.Context, config.Context)
	chosen, found := config.Contexts[name]
	if !found {
		known := strings.Join(slices.Sorted(maps.Keys(config.Contexts)), ", ")
		return nil, fmt.Errorf("no context %q; it has: %s", redact.Name(name), redact.Text(known))
	}
	parsed, err := parseContext(cmp.Or(chosen, &clientconfig.Context{}), opts)
	if err != nil {
		return nil, fmt.Errorf("context %q: %w", redact.Name(name), err)
	}
	parsed.context = name
	return parsed, nil
}

var kubeconfigKey = regexp.MustCompile(`(?m)^clusters:`)

func parseContext(context *clientconfig.Context, opts Options) (*credential, error) {
	c := &credential{
		endpoints: listed(opts.Endpoints, append(context.Endpoints, context.DeprecatedTarget)),
		nodes:     listed(opts.Nodes, context.Nodes),
		tls:       &tls.Config{MinVersion: tls.VersionTLS12},
		cluster:   context.Cluster,
		basic:     context.Auth.Basic,
	}
	for i, endpoint := range c.endpoints {
		var err error
		if c.endpoints[i], err = dialAddress(endpoint); err != nil {
			return nil, err
		}
	}
	for i, node := range c.nodes {
		var err error
		if c.nodes[i], err = nodeAddress(node); err != nil {
			return nil, err
		}
	}
	if context.Auth.SideroV1 != nil {
		c.omni = newOmniAuth()
	}
	if err := c.loadCertificates(context); err != nil {
		return nil, err
	}
	if len(c.endpoints) == 0 {
		return nil, errors.New("no endpoints; set them with `talosctl config endpoint` or --talos.endpoints")
	}
	return c, nil
}

// listed returns the entries of a flag, which may be joined by commas, or else
// those of the file.
func listed(flag, file []string) []string {
	separator := func(r rune) bool { return r == ',' || r == ' ' }
	if entries := strings.FieldsFunc(strings.Join(flag, ","), separator); len(entries) > 0 {
		return entries
	}
	return strings.FieldsFunc(strings.Join(file, ","), separator)
}

func (c *credential) loadCertificates(context *clientconfig.Context) error {
	var ca, crt, key []byte
	for _, field := range []struct {
		name, encoded string
		into          *[]byte
	}{{"ca", context.CA, &ca}, {"crt", context.Crt, &crt}, {"key", context.Key, &key}} {
		var err error
		if *field.into, err = base64.StdEncoding.DecodeString(field.encoded); err != nil {
			return fmt.Errorf("%s is not base64: %w", field.name, err)
		}
	}
	if len(ca) > 0 {
		c.tls.RootCAs = x509.NewCertPool()
		if !c.tls.RootCAs.AppendCertsFromPEM(ca) {
			return errors.New("ca holds no PEM certificate")
		}
	}
	if len(crt) == 0 && len(key) == 0 {
		if c.omni == nil && c.basic == nil {
			return errors.New("no client certificate (crt and key)")
		}
		return nil
	}
	pair, err := tls.X509KeyPair(crt, key)
	if err != nil {
		return fmt.Errorf("crt and key are not a certificate and its key: %w", err)
	}
	c.tls.Certificates = []tls.Certificate{pair}
	c.issued, c.expiry = pair.Leaf.NotBefore, pair.Leaf.NotAfter
	return nil
}
