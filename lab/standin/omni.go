package standin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"path"
	"slices"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/siderolabs/go-api-signature/pkg/message"
	"github.com/siderolabs/go-api-signature/pkg/pgp"
	"github.com/siderolabs/go-api-signature/pkg/serviceaccount"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	clientconfig "github.com/siderolabs/talos/pkg/machinery/client/config"
	"github.com/siderolabs/talos/pkg/machinery/role"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Omni stands before a cluster as Omni's Talos proxy does, going by its source. It
// takes signed calls, knows a node by its name or its first address, and reaches it directly.
type Omni struct {
	// Talosconfig is a file's content, and Key the value of $OMNI_SERVICE_ACCOUNT_KEY.
	Talosconfig []byte
	Key         string

	cluster  *Cluster
	key      *pgp.Key
	operator bool
	server   *grpc.Server
}

// omniAdminMethods are all that Omni passes on as os:admin.
var omniAdminMethods = []string{
	"BlockDeviceWipe", "ContainerRun", "Copy", "Read", "MetaWrite", "MetaDelete",
	"EtcdForfeitLeadership", "EtcdDowngradeCancel", "EtcdDowngradeEnable", "EtcdDowngradeValidate",
}

// StartOmni listens on a loopback address, for a service account that is a Reader,
// or else an Operator or Admin, which are alike to Talos. Close it when done.
func (c *Cluster) StartOmni(address netip.AddrPort, operator bool) (o *Omni, err error) {
	url := "https://" + address.String()
	if _, err := parseLoopbackURL(url); err != nil {
		return nil, err
	}
	const identity = "exporter@serviceaccount.example.invalid"
	o = &Omni{cluster: c, operator: operator}
	if o.key, err = pgp.GenerateKey("exporter", "", identity, time.Hour); err != nil {
		return nil, err
	}
	if o.Key, err = serviceaccount.Encode("exporter", o.key); err != nil {
		return nil, err
	}
	config := clientconfig.Config{Context: "omni", Contexts: map[string]*clientconfig.Context{"omni": {
		Endpoints: []string{url}, Cluster: c.config.Name, CA: encodePEM("CERTIFICATE", c.authority.certificate.Raw),
		Auth: clientconfig.Auth{SideroV1: &clientconfig.SideroV1{Identity: identity}},
	}}}
	if o.Talosconfig, err = config.Bytes(); err != nil {
		return nil, err
	}
	certificate, err := c.authority.issue(&x509.Certificate{
		IPAddresses: []net.IP{address.Addr().AsSlice()}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(year),
	})
	if err != nil {
		return nil, err
	}
	socket, err := net.Listen("tcp", address.String())
	if err != nil {
		return nil, err
	}
	o.server = grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{*certificate}, MinVersion: tls.VersionTLS13})),
		grpc.UnaryInterceptor(o.unary), grpc.StreamInterceptor(o.stream),
	)
	machine.RegisterMachineServiceServer(o.server, machineServer{})
	cosiapi.RegisterStateServer(o.server, stateServer{})
	// Serve fails only once Close has closed the socket.
	go func() { _ = o.server.Serve(socket) }()
	return o, nil
}

// Close breaks every connection.
func (o *Omni) Close() { o.server.Stop() }

// admit returns the call as a node's apid gets it, and that apid.
func (o *Omni) admit(ctx context.Context, method string) (context.Context, proxy, error) {
	headers, _ := metadata.FromIncomingContext(ctx)
	if !slices.Equal(headers.Get("runtime"), []string{"Talos"}) {
		return nil, proxy{}, status.Error(codes.Unimplemented, "without the Talos runtime, the call is for Omni itself")
	}
	if err := message.NewGRPC(headers, method).VerifySignature(o.key); err != nil {
		return nil, proxy{}, status.Error(codes.Unauthenticated, "invalid signature")
	}
	first, err := o.route(headers)
	if err != nil {
		return nil, proxy{}, err
	}
	granted := role.Reader
	if o.operator && slices.Contains(omniAdminMethods, path.Base(method)) {
		granted = role.Admin
	} else if o.operator {
		granted = role.Operator
	}
	return context.WithValue(metadata.NewIncomingContext(ctx, headers), grantedKey{}, granted), proxy{endpoint: first}, nil
}

// route returns the node that gets the call, and leaves the headers as that node sees them.
func (o *Omni) route(headers metadata.MD) (*Node, error) {
	if !slices.Equal(headers.Get("context"), []string{o.cluster.config.Name}) {
		return nil, status.Error(codes.Unavailable, "cluster endpoint not found")
	}
	nodes := o.cluster.Nodes()
	var (
		named     *Node
		addresses []string
	)
	for _, name := range slices.Concat(headers.Get("node"), headers.Get("nodes")) {
		i := slices.IndexFunc(nodes, func(n *Node) bool { return name == n.Name() || name == n.Address().String() })
		if i < 0 {
			return nil, status.Error(codes.NotFound, "resolve nodes: node not found")
		}
		named, addresses = nodes[i], append(addresses, nodes[i].Address().String())
	}
	if headers.Delete("node"); len(headers.Get("nodes")) > 0 {
		headers.Set("nodes", addresses...)
	} else if named != nil {
		return named, nil
	}
	o.cluster.mu.Lock()
	defer o.cluster.mu.Unlock()
	if i := slices.IndexFunc(nodes, func(n *Node) bool { return n.ControlPlane() && n.apid == APIDUp }); i >= 0 {
		return nodes[i], nil
	}
	return nil, status.Error(codes.Unavailable, "the cluster has no management addresses")
}

func (o *Omni) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	ctx, apid, err := o.admit(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	return apid.unary(ctx, request, info, handler)
}

func (o *Omni) stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ctx, apid, err := o.admit(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	return apid.stream(server, admittedStream{stream, ctx}, info, handler)
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
