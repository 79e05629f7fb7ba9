package kube

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// idToken is the token that kubectl's oidc provider keeps in a kubeconfig. It is never
// refreshed here: an issuer that rotates refresh tokens would leave kubectl's spent.
type idToken struct {
	rules   *clientcmd.ClientConfigLoadingRules
	context string

	mu    sync.Mutex
	token string
}

// useIDToken takes the place of an oidc auth-provider, if the config has one.
func useIDToken(config *rest.Config, rules *clientcmd.ClientConfigLoadingRules, context string) error {
	if config.AuthProvider == nil || config.AuthProvider.Name != "oidc" {
		return nil
	}
	stored := &idToken{rules: rules, context: context, token: config.AuthProvider.Config["id-token"]}
	if expired(stored.token) {
		return errors.New("its OIDC login is missing or has expired; any kubectl call with that context renews it")
	}
	config.AuthProvider, config.AuthConfigPersister = nil, nil
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return idTokenTransport{stored, next} })
	return nil
}

// current looks for a renewed token once this one has expired. Without one, the server's refusal tells.
func (t *idToken) current() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !expired(t.token) {
		return t.token
	}
	if file, err := readKubeconfigs(t.rules); err == nil && file.Contexts[t.context] != nil {
		if user := file.AuthInfos[file.Contexts[t.context].AuthInfo]; user != nil && user.AuthProvider != nil {
			t.token = user.AuthProvider.Config["id-token"]
		}
	}
	return t.token
}

// expired leaves a token that it cannot read to the server.
func expired(token string) bool {
	var claims struct {
		Expiry float64 `json:"exp"`
	}
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return token == ""
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	return err == nil && json.Unmarshal(payload, &claims) == nil && claims.Expiry > 0 && claims.Expiry <= float64(time.Now().Unix())
}

type idTokenTransport struct {
	stored *idToken
	next   http.RoundTripper
}

func (t idTokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+t.stored.current())
	return t.next.RoundTrip(request)
}
