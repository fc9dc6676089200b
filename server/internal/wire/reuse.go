package wire

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// Reuse is what a start does when its ID is taken.
type Reuse struct {
	// Statuses are those in which it does not fail.
	Statuses []history.Status
	// Keep has it succeed and change nothing. Otherwise it replaces the instance.
	Keep bool
}

// The Go SDK still sends an action in a field that the protocol has given up.
const (
	actionField = 2
	actionKeep  = 1
)

// ReusePolicy reads a policy. Without one, a finished instance is replaced.
func ReusePolicy(p *pb.OrchestrationIdReusePolicy) (Reuse, error) {
	if p == nil {
		return Reuse{Statuses: slices.DeleteFunc(slices.Clone(limit.Statuses), history.Status.Live)}, nil
	}
	r, action := Reuse{Statuses: Statuses(p.GetReplaceableStatus())}, uint64(0)
	for rest := p.ProtoReflect().GetUnknown(); len(rest) > 0; {
		number, kind, size := protowire.ConsumeField(rest) // it has been parsed once
		if number == actionField && kind == protowire.VarintType {
			action, _ = protowire.ConsumeVarint(rest[protowire.SizeTag(number):])
		}
		rest = rest[size:]
	}
	r.Keep = action == actionKeep
	if action == 0 && slices.ContainsFunc(r.Statuses, history.Status.Live) && !slices.Contains(r.Statuses, history.Terminated) {
		return r, limit.Refuse("the reuse policy replaces live instances, which terminates them, but not terminated ones; add TERMINATED to it")
	}
	return r, nil
}
