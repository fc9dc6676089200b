package server

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"

	pb "github.com/taskhub-go/durable/internal/protocol"
)

// maxMessageBytes is large because one answer carries all the steps of a turn.
const maxMessageBytes = 256 << 20

// GRPCOptions returns the limits and keep-alive settings that the SDKs need of a
// gRPC server. Without them a worker whose machine has died keeps its work for hours.
func (s *Server) GRPCOptions() []grpc.ServerOption {
	messageBytes := maxMessageBytes
	if s.isScaler {
		messageBytes = maxTriggerBytes
	}
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(messageBytes),
		grpc.MaxConcurrentStreams(maxCalls),
		grpc.MaxHeaderListSize(headerBytes),
		grpc.ConnectionTimeout(headerTime),
		// The timeout is long because a JavaScript worker answers no ping while an activity computes.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{
			MinTime:             5 * time.Second,
			PermitWithoutStream: true,
		}),
	}
}

// Register adds the Durable Task service, or a scaler's, to a gRPC server. The service checks the token itself.
func (s *Server) Register(r grpc.ServiceRegistrar) {
	if s.isScaler {
		pb.RegisterExternalScalerServer(r, scaler{s})
	} else {
		r.RegisterService(s.guarded(pb.TaskHubSidecarService_ServiceDesc), sidecar{s})
	}
}

// serviceName returns the name of the service that Register adds.
func (s *Server) serviceName() string {
	if s.isScaler {
		return pb.ExternalScaler_ServiceDesc.ServiceName
	}
	return pb.TaskHubSidecarService_ServiceDesc.ServiceName
}

// sidecar is the Durable Task service, under the protocol's name for it. Its methods return a hub's errors as they
// are, and [Server.guarded] gives those their codes.
type sidecar struct{ *Server }

var _ pb.TaskHubSidecarServiceServer = sidecar{}

// peerOf returns the address of a call's connection, or "" if that is not known.
func peerOf(ctx context.Context) string {
	if p, known := peer.FromContext(ctx); known && p.Addr != nil {
		return p.Addr.String()
	}
	return ""
}
