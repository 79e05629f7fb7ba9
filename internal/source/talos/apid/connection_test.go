package apid

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/go-api-signature/pkg/message"
	"github.com/siderolabs/go-api-signature/pkg/pgp"
	"github.com/siderolabs/go-api-signature/pkg/serviceaccount"
	"google.golang.org/grpc/metadata"
)

const omniConfig = `context: omni
contexts:
  omni:
    endpoints: ["https://127.0.0.1"]
    cluster: shop
    auth: {siderov1: {identity: reader@example.invalid}}
`

func setOmniKey(t *testing.T, key string) {
	t.Setenv(serviceaccount.SideroServiceAccountKeyEnvVar, "")
	must(t, os.Unsetenv(serviceaccount.SideroServiceAccountKeyEnvVar))
	t.Setenv(serviceaccount.OmniServiceAccountKeyEnvVar, key)
}

func TestOmniWithoutAKeyIsBlind(t *testing.T) {
	for _, key := range []string{"", base64.StdEncoding.EncodeToString([]byte("hunter2"))} {
		setOmniKey(t, key)
		pool, err := NewPool(Options{Talosconfig: writeFile(t, omniConfig), Logger: slog.New(slog.DiscardHandler)}, nil)
		must(t, err)
		pool.Update(time.Now(), nil, true)
		if text := fmt.Sprint(pool.Blind()); !strings.Contains(text, "$OMNI_SERVICE_ACCOUNT_KEY") || pool.endpoints[0].next != nil {
			t.Errorf("got %q, or dialled", text)
		}
	}
}

func TestOmniCallsAreSigned(t *testing.T) {
	key, err := pgp.GenerateKey("reader", "", "reader@example.invalid", time.Hour)
	must(t, err)
	encoded, err := serviceaccount.Encode("reader", key)
	must(t, err)
	setOmniKey(t, encoded+"\n")
	c, err := parseTalosconfig([]byte(omniConfig), Options{})
	must(t, err)
	must(t, c.unusable(time.Now()))

	const method = "/machine.MachineService/Version"
	ctx, err := c.authorize(metadata.AppendToOutgoingContext(t.Context(), "node", "w1"), method)
	must(t, err)
	headers, _ := metadata.FromOutgoingContext(ctx)
	must(t, message.NewGRPC(headers, method).VerifySignature(key))
	if got := fmt.Sprint(headers["context"], headers["runtime"], headers["node"]); got != "[shop] [Talos] [w1]" {
		t.Errorf("got the headers %s", got)
	}
}

func TestConnectionsGoThroughHTTPSProxy(t *testing.T) {
	asked := make(chan string, 16)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case asked <- r.Method + " " + r.Host:
		default:
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	for name, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "NO_PROXY": ""} {
		t.Setenv(name, value)
		t.Setenv(strings.ToLower(name), value)
	}

	// Loopback addresses are never proxied. The unspecified one is, and would
	// stay on this machine if it were not.
	address := net.JoinHostPort(net.IPv4zero.String(), proxy.URL[strings.LastIndex(proxy.URL, ":")+1:])
	conn, err := dial(address, &credential{tls: &tls.Config{}}, Options{Interval: time.Minute, Timeout: time.Minute}, newLoad())
	must(t, err)
	l := &Link{conn: conn, timeout: time.Minute, changed: func() {}}
	defer l.close()
	if l.worksSince(context.Background(), time.Now()) {
		t.Fatal("the proxy refused, yet the endpoint works")
	}
	if len(asked) == 0 || <-asked != "CONNECT "+address {
		t.Error("the proxy was not asked to connect")
	}
}
