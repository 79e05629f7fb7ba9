package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// maxPluginWaiters bounds the goroutines that a hung exec plugin can hold.
const maxPluginWaiters = 512

// ErrPlugin is no fault of the server.
var ErrPlugin = errors.New("the kubeconfig's exec plugin gave no credential")

// A pluginGuard ends a request on time while an exec plugin, which client-go
// runs with no deadline, waits for a login that will never come. It also keeps
// the plugin's failure from being blamed on the server.
type pluginGuard struct {
	next    http.RoundTripper
	waiters chan struct{}
}

func (g *pluginGuard) RoundTrip(request *http.Request) (*http.Response, error) {
	var pastPlugin atomic.Bool
	trace := &httptrace.ClientTrace{GetConn: func(string) { pastPlugin.Store(true) }}
	response, err := g.abandonable(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err != nil && !pastPlugin.Load() {
		err = fmt.Errorf("%w: %w", ErrPlugin, err)
	}
	return response, err
}

func (g *pluginGuard) abandonable(request *http.Request) (*http.Response, error) {
	type result struct {
		response *http.Response
		err      error
	}
	ctx := request.Context()
	select {
	case g.waiters <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	done := make(chan result)
	go func() {
		defer func() { <-g.waiters }()
		response, err := g.next.RoundTrip(request)
		select {
		case done <- result{response, err}:
		case <-ctx.Done():
			if err == nil {
				_ = response.Body.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.response, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
