package apid

import (
	"context"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/client/dialer"
	"github.com/siderolabs/talos/pkg/machinery/constants"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
)

// dial makes a client for one endpoint, which connects on first use. The
// machinery's own client would link every Talos API and an interactive login.
func dial(address string, c *credential, opts Options, counter *load) (*grpc.ClientConn, error) {
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = retryPeriod(opts)
	reconnect.BaseDelay = min(reconnect.BaseDelay, reconnect.MaxDelay)

	conn, err := grpc.NewClient("dns:///"+address,
		grpc.WithTransportCredentials(credentials.NewTLS(c.tls)),
		// talosctl's dialer, so that HTTPS_PROXY and NO_PROXY mean the same.
		grpc.WithContextDialer(dialer.DynamicProxyDialer),
		grpc.WithDisableServiceConfig(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: opts.Timeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(constants.GRPCMaxMessageSize)),
		// Fixed windows bound what unread logs can hold, and spare a ping per reply.
		grpc.WithStaticStreamWindowSize(256<<10),
		grpc.WithStaticConnWindowSize(4<<20),
		grpc.WithUserAgent("talos-health-exporter"),
		grpc.WithStatsHandler(counter),
		grpc.WithUnaryInterceptor(c.interceptUnary),
		grpc.WithStreamInterceptor(c.interceptStream),
	)
	if err != nil {
		return nil, fmt.Errorf("making a client: %w", err)
	}
	return conn, nil
}

// retryPeriod is how soon an endpoint that failed is tried again.
func retryPeriod(opts Options) time.Duration {
	return min(opts.Interval/3, 10*time.Second)
}

// authorize adds the headers that Omni and other proxies in front of apid need.
func (c *credential) authorize(ctx context.Context, method string) (context.Context, error) {
	ctx = metadata.AppendToOutgoingContext(ctx, "runtime", "Talos")
	if c.cluster != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "context", c.cluster)
	}
	if c.basic != nil {
		pair := base64.StdEncoding.EncodeToString([]byte(c.basic.Username + ":" + c.basic.Password))
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Basic "+pair)
	}
	if c.omni != nil {
		return c.omni.sign(ctx, method)
	}
	return ctx, nil
}

func (c *credential) interceptUnary(ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	ctx, err := c.authorize(ctx, method)
	if err != nil {
		return err
	}
	return invoke(ctx, method, request, reply, conn, opts...)
}

func (c *credential) interceptStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
	method string, open grpc.Streamer, opts ...grpc.CallOption,
) (grpc.ClientStream, error) {
	ctx, err := c.authorize(ctx, method)
	if err != nil {
		return nil, err
	}
	return open(ctx, desc, conn, method, opts...)
}
