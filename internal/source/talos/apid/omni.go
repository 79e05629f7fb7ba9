package apid

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/siderolabs/go-api-signature/pkg/message"
	"github.com/siderolabs/go-api-signature/pkg/serviceaccount"
	"google.golang.org/grpc/metadata"
)

// omniAuth signs calls with an Omni service account. Sidero's own interceptor
// is not used, because with no key it prompts and opens a browser.
type omniAuth struct {
	account *serviceaccount.ServiceAccount
	// err says why there is no account.
	err error
}

func newOmniAuth() *omniAuth {
	variable, key := serviceaccount.GetFromEnv()
	if key = strings.TrimSpace(key); key == "" {
		return &omniAuth{err: errors.New("an Omni context needs a service-account key in $" + serviceaccount.OmniServiceAccountKeyEnvVar)}
	}
	account, err := serviceaccount.Decode(key)
	if err != nil {
		// The decoder's error can quote the key.
		return &omniAuth{err: fmt.Errorf("$%s does not hold an Omni service-account key", variable)}
	}
	return &omniAuth{account: account}
}

func (o *omniAuth) sign(ctx context.Context, method string) (context.Context, error) {
	headers, _ := metadata.FromOutgoingContext(ctx)
	signed := message.NewGRPC(headers, method)
	if err := signed.Sign(o.account.Name, o.account.Key); err != nil {
		return nil, fmt.Errorf("signing for Omni: %w", err)
	}
	return metadata.NewOutgoingContext(ctx, signed.Metadata), nil
}

// ThroughOmni reports whether the context of a talosconfig is one of Omni's.
func ThroughOmni(opts Options) bool {
	file, err := openTalosconfig(opts)
	return err == nil && file.current != nil && file.current.omni != nil
}
