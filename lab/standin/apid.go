package standin

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Port is apid's port, which clients cannot change for a proxied target.
const Port = 50000

// APIDState is how a node's API behaves, as an endpoint and as a proxied target.
type APIDState int

const (
	// APIDUp answers.
	APIDUp APIDState = iota
	// APIDDown refuses connections and breaks those that were open.
	APIDDown
	// APIDFrozen keeps connections open and answers nothing until it is up again.
	APIDFrozen
	// APIDDead is a machine that has just lost power. Calls block for the
	// cluster's DialTimeout and fail at once after that. Loopback cannot drop
	// packets, so as an endpoint it is frozen for that time and then refuses.
	APIDDead
)

var errStreamBroken = status.Error(codes.Unavailable, "error reading from server: EOF")

// SetAPID changes how the node's API behaves. It fails if an address cannot be bound again.
func (n *Node) SetAPID(state APIDState) error {
	defer n.lock()()
	if n.gone {
		return fmt.Errorf("node %q is no longer in the cluster", n.Name())
	}
	if state == n.apid {
		return nil
	}
	if state == APIDDead {
		n.diedAt = time.Now()
		time.AfterFunc(n.cluster.config.DialTimeout, func() {
			defer n.lock()()
			if !n.listening() {
				n.closeListeners()
			}
		})
	}
	if state == APIDDown {
		n.closeListeners()
	}
	n.setAPID(state)
	return n.syncListeners()
}

func (n *Node) setAPID(state APIDState) {
	n.apid = state
	n.gate.set(state == APIDFrozen || state == APIDDead)
	if state == APIDDown {
		for _, cancel := range n.streams {
			cancel(errStreamBroken)
		}
	}
	close(n.apidChanged)
	n.apidChanged = make(chan struct{})
}

func (n *Node) untilDialTimeout() time.Duration {
	return time.Until(n.diedAt.Add(n.cluster.config.DialTimeout))
}

func (n *Node) listening() bool {
	if n.apid == APIDDown || n.apid == APIDDead && n.untilDialTimeout() <= 0 {
		return false
	}
	return n.config.ControlPlane || n.config.Listen
}

// reach blocks and fails as a proxy's connection to the node's address would.
func (n *Node) reach(ctx context.Context, address netip.Addr) error {
	for {
		unlock := n.lock()
		state, changed, remaining := n.apid, n.apidChanged, n.untilDialTimeout()
		unlock()

		var timeout <-chan time.Time
		switch state {
		case APIDUp:
			return n.verifyCertificate(address)
		case APIDDown:
			return dialError(address, "connect: connection refused")
		case APIDDead:
			timeout = time.After(remaining)
		case APIDFrozen:
		}
		select {
		case <-changed:
		case <-timeout:
			return dialError(address, "i/o timeout")
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

// serveStream runs a stream that stalls while apid is frozen, and breaks when it goes down.
func (n *Node) serveStream(stream *targetStream, serve func() error) error {
	ctx, cancel := context.WithCancelCause(stream.ctx)
	defer cancel(nil)
	send := stream.send
	stream.ctx = ctx
	stream.send = func(reply proto.Message) error {
		if !n.gate.pass(ctx.Done()) {
			return status.FromContextError(ctx.Err()).Err()
		}
		return send(reply)
	}

	unlock := n.lock()
	if n.streams == nil {
		n.streams = map[*targetStream]context.CancelCauseFunc{}
	}
	n.streams[stream] = cancel
	unlock()

	err := serve()

	defer n.lock()()
	delete(n.streams, stream)
	if errors.Is(context.Cause(ctx), errStreamBroken) {
		return errStreamBroken
	}
	return err
}

func dialError(address netip.Addr, cause string) error {
	return status.Errorf(codes.Unavailable, `connection error: desc = "transport: Error while dialing: dial tcp %s: %s"`,
		netip.AddrPortFrom(address, Port), cause)
}
