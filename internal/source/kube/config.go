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
	"slices"
	"strings"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/homedir"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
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
// those of $KUBECONFIG, else in ~/.kube/config, else in the pod, which has no context.
func LoadConfig(credentials Credentials) (config *rest.Config, context string, err error) {
	server, err := serverURL(credentials.Server)
	if err != nil {
		return nil, "", err
	}
	rules := loadingRules(credentials.Kubeconfig)
	merged, err := readKubeconfigs(rules)
	if err != nil {
		return nil, "", kubeconfigError(rules, err)
	}
	// Tools leave an empty ~/.kube/config behind, which configures nothing.
	if credentials.Kubeconfig == "" && clientcmdapi.IsConfigEmpty(merged) {
		if credentials.Context != "" {
			return nil, "", fmt.Errorf("context %q was named, but no kubeconfig was found", credentials.Context)
		}
		config, err = podConfig(server)
		return config, "", err
	}
	config, err = contextConfig(rules, merged, credentials.Context, server)
	if err != nil {
		return nil, "", kubeconfigError(rules, err)
	}
	return config, cmp.Or(credentials.Context, merged.CurrentContext), nil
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

// loadingRules are kubectl's, without its migration, which writes files.
func loadingRules(named string) *clientcmd.ClientConfigLoadingRules {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: named, Precedence: filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar))}
	rules.WarnIfAllMissing = len(rules.Precedence) > 0
	if !rules.WarnIfAllMissing {
		rules.Precedence = []string{filepath.Join(homedir.HomeDir(), clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)}
	}
	return rules
}

func readKubeconfigs(rules *clientcmd.ClientConfigLoadingRules) (*clientcmdapi.Config, error) {
	for _, path := range rules.GetLoadingPrecedence() {
		// clientcmd would read any amount, and a device for ever.
		if info, err := os.Stat(path); err == nil && (info.Size() > maxKubeconfigBytes || info.Mode()&fs.ModeDevice != 0 && path != os.DevNull) {
			return nil, fmt.Errorf("it is too large: the limit is %d bytes", maxKubeconfigBytes)
		}
	}
	var missing error
	rules.Warner = func(error) { missing = syscall.ENOENT }
	config, err := rules.Load()
	switch {
	case err == nil:
		return config, missing
	case errors.Is(err, fs.ErrNotExist):
		return nil, syscall.ENOENT
	case strings.Contains(err.Error(), "object into Go struct field Config.contexts"):
		return nil, errors.New("it looks like a talosconfig; give it to --talosconfig")
	}
	// For a name used twice, the error goes on to print every entry, keys and all.
	reason, _, _ := strings.Cut(err.Error(), " in list: ")
	return nil, fmt.Errorf("malformed: %s", reason)
}

func contextConfig(rules *clientcmd.ClientConfigLoadingRules, kubeconfig *clientcmdapi.Config, name, server string) (*rest.Config, error) {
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
	if err := useIDToken(config, rules, name); err != nil {
		return nil, fmt.Errorf("context %q: %w", name, err)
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

func kubeconfigError(rules *clientcmd.ClientConfigLoadingRules, err error) error {
	return fmt.Errorf("kubeconfig %s: %s", strings.Join(rules.GetLoadingPrecedence(), ", "), redact.Text(err.Error()))
}
