package kube

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type recorder struct{ authorization *string }

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	*r.authorization = request.Header.Get("Authorization")
	return &http.Response{Body: http.NoBody}, nil
}

func TestAnOIDCKubeconfigIsFollowed(t *testing.T) {
	path := filepath.Join(isolate(t), "config")
	logIn := func(lasts time.Duration) string {
		token := "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(lasts).Unix())) + ".c2ln"
		writeFile(t, path, strings.Replace(kubeconfig, "token: planted", "auth-provider: {name: oidc, config: {id-token: "+token+", refresh-token: unspent}}", 1))
		return token
	}
	synctest.Test(t, func(t *testing.T) {
		logIn(-time.Minute)
		_, _, err := LoadConfig(Credentials{Kubeconfig: path})
		wantError(t, err, "any kubectl call with that context renews it")

		token := logIn(time.Hour)
		config, _, err := LoadConfig(Credentials{Kubeconfig: path})
		check(t, err)
		for range 2 {
			var sent string
			response, err := config.WrapTransport(recorder{&sent}).RoundTrip(&http.Request{Header: http.Header{}})
			check(t, err)
			check(t, response.Body.Close())
			if sent != "Bearer "+token {
				t.Errorf("sent %q, want %q", sent, token)
			}
			time.Sleep(2 * time.Hour)
			token = logIn(time.Hour)
		}
	})
}
