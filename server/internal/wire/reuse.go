package wire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// Reuse says what a start does when its ID is taken.
type Reuse struct {
	// Statuses are those that the existing instance may have. With any other, the start fails.
	Statuses []history.Status
	// Keep has the start succeed and change nothing. Otherwise the start replaces the instance.
	Keep bool
}

// The Go SDK still sends an action in a field that the protocol has given up.
const (
	actionField = 2

	actionNone = 0
	actionKeep = 1
)

// ReusePolicy reads a policy. Without one, a finished instance is replaced.
func ReusePolicy(p *pb.OrchestrationIdReusePolicy) (Reuse, error) {
	if p == nil {
		return Reuse{Statuses: limit.FinishedStatuses}, nil
	}
	statuses := Statuses(p.GetReplaceableStatus())
	action := reuseAction(p)
	replacesLive := action == actionNone && slices.ContainsFunc(statuses, history.Status.Live)
	if replacesLive && !slices.Contains(statuses, history.Terminated) {
		return Reuse{}, limit.Refuse("the reuse policy replaces live instances, which terminates them, " +
			"but not terminated ones; add TERMINATED to it")
	}
	return Reuse{Statuses: statuses, Keep: action == actionKeep}, nil
}

// reuseAction finds the Go SDK's action among a policy's unknown fields.
func reuseAction(p *pb.OrchestrationIdReusePolicy) (action uint64) {
	fields := p.ProtoReflect().GetUnknown()
	for len(fields) > 0 {
		number, kind, size := protowire.ConsumeField(fields) // The fields are valid, since they were parsed once.
		if number == actionField && kind == protowire.VarintType {
			action, _ = protowire.ConsumeVarint(fields[protowire.SizeTag(number):])
		}
		fields = fields[size:]
	}
	return action
}
