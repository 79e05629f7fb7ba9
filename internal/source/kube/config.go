package kube

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/textfile"
)

const maxKubeconfigBytes = 16 << 20

// ErrNotConfigured means that no credentials were named, and none were found.
var ErrNotConfigured = errors.New("no kubeconfig was found, and this is not a pod")

// Credentials say where to find a cluster. Every field is optional.
type Credentials struct {
	Kubeconfig, Context string
	// Server replaces the address of the kubeconfig or of the pod.
	Server string
}

// LoadConfig finds credentials as kubectl does: in the named file, else in
// those of $KUBECONFIG, else in ~/.kube/config, else in the pod.
func LoadConfig(credentials Credentials) (*rest.Config, error) {
	server, err := serverURL(credentials.Server)
	if err != nil {
		return nil, err
	}
	merged, files, err := readKubeconfigs(credentials.Kubeconfig)
	if err != nil {
		return nil, err
	}
	// Tools leave an empty ~/.kube/config behind, which configures nothing.
	if credentials.Kubeconfig == "" && clientcmdapi.IsConfigEmpty(merged) {
		if credentials.Context != "" {
			return nil, fmt.Errorf("context %q was named, but no kubeconfig was found", credentials.Context)
		}
		return podConfig(server)
	}
	config, err := contextConfig(merged, credentials.Context, server)
	if err != nil {
		return nil, kubeconfigError(strings.Join(files, ", "), err)
	}
	return config, nil
}

func serverURL(server string) (string, error) {
	if server == "" {
		return "", nil
	}
	withScheme := server
	if !strings.Contains(server, "://") {
		withScheme = "https://" + server
	}
	parsed, err := url.Parse(withScheme)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return "", fmt.Errorf("server %q is not an address such as https://127.0.0.1:7445", redact.Text(server))
	}
	return withScheme, nil
}

// readKubeconfigs stands in for clientcmd's loader, which cannot read UTF-16.
// As there, the first file to define a name wins.
func readKubeconfigs(named string) (merged *clientcmdapi.Config, found []string, err error) {
	paths, required := []string{named}, true
	if named == "" {
		paths = slices.DeleteFunc(filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)), func(path string) bool { return path == "" })
		required = len(paths) > 0
	}
	if home, err := os.UserHomeDir(); err == nil && !required {
		paths = []string{filepath.Join(home, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)}
	}

	merged = clientcmdapi.NewConfig()
	var missing error
	for _, path := range slices.Backward(paths) {
		text, err := textfile.Read(path, maxKubeconfigBytes)
		if errors.Is(err, fs.ErrNotExist) {
			missing = err
			continue
		}
		if err != nil {
			return nil, nil, fmt.Errorf("kubeconfig: %w", err)
		}
		config, err := parseKubeconfig(path, text)
		if err != nil {
			return nil, nil, kubeconfigError(path, err)
		}
		maps.Copy(merged.Clusters, config.Clusters)
		maps.Copy(merged.AuthInfos, config.AuthInfos)
		maps.Copy(merged.Contexts, config.Contexts)
		merged.CurrentContext = cmp.Or(config.CurrentContext, merged.CurrentContext)
		found = slices.Insert(found, 0, path)
	}
	if required && len(found) == 0 {
		return nil, nil, fmt.Errorf("kubeconfig: %w", missing)
	}
	return merged, found, nil
}

// talosconfigKey matches the key that a kubeconfig calls current-context.
var talosconfigKey = regexp.MustCompile(`(?m)^context:`)

func parseKubeconfig(path string, text []byte) (*clientcmdapi.Config, error) {
	config, err := clientcmd.Load(text)
	if err != nil && talosconfigKey.Match(text) {
		return nil, errors.New("it looks like a talosconfig; give it to --talosconfig")
	}
	if err != nil {
		// For a name used twice, the error goes on to print every entry, keys and all.
		reason, _, _ := strings.Cut(err.Error(), " in list: ")
		return nil, fmt.Errorf("malformed: %s", reason)
	}
	for _, cluster := range config.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range config.AuthInfos {
		user.LocationOfOrigin = path
	}
	return config, clientcmd.ResolveLocalPaths(config)
}

func contextConfig(kubeconfig *clientcmdapi.Config, name, server string) (*rest.Config, error) {
	name = cmp.Or(name, kubeconfig.CurrentContext)
	known := strings.Join(slices.Sorted(maps.Keys(kubeconfig.Contexts)), ", ")
	context := kubeconfig.Contexts[name]
	switch {
	case len(kubeconfig.Contexts) == 0:
		return nil, errors.New("it has no contexts")
	case name == "":
		return nil, fmt.Errorf("no current-context is set; name one of: %s", known)
	case context == nil:
		return nil, fmt.Errorf("no context %q; it has: %s", name, known)
	case kubeconfig.Clusters[context.Cluster] == nil:
		return nil, fmt.Errorf("context %q names cluster %q, which is not defined", name, context.Cluster)
	case context.AuthInfo != "" && kubeconfig.AuthInfos[context.AuthInfo] == nil:
		return nil, fmt.Errorf("context %q names user %q, which is not defined", name, context.AuthInfo)
	}

	overrides := &clientcmd.ConfigOverrides{ClusterInfo: clientcmdapi.Cluster{Server: server}}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, name, overrides, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	if config.ExecProvider != nil {
		config.ExecProvider.StdinUnavailable = true
		config.ExecProvider.StdinUnavailableMessage = "the exporter cannot answer prompts"
	}
	if _, _, err := rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	if _, err := rest.TLSConfigFor(config); err != nil {
		return nil, fmt.Errorf("credentials of context %q: %w", name, err)
	}
	return config, nil
}

func podConfig(server string) (*rest.Config, error) {
	config, err := rest.InClusterConfig()
	absent := errors.Is(err, rest.ErrNotInCluster) || errors.Is(err, fs.ErrNotExist)
	switch {
	case absent && server != "":
		// A server alone is enough where it is a kubectl proxy.
		return &rest.Config{Host: server}, nil
	case absent:
		return nil, ErrNotConfigured
	case err != nil:
		return nil, fmt.Errorf("service account: %w", err)
	}
	config.Host = cmp.Or(server, config.Host)
	return config, nil
}

func kubeconfigError(file string, err error) error {
	return fmt.Errorf("kubeconfig %s: %s", file, redact.Text(err.Error()))
}
