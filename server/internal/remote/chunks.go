package remote

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
)

// chunks collects an answer that .NET or Java has split. A chunk may come twice.
type chunks struct {
	parts map[int32]*pb.OrchestratorResponse
	bytes int
}

// add returns the whole answer once its last chunk has come.
func (c *chunks) add(r *pb.OrchestratorResponse) (*pb.OrchestratorResponse, error) {
	partial, numbered := r.GetIsPartial(), r.GetChunkIndex() //nolint:staticcheck // deprecated, and still sent
	if !partial && numbered.GetValue() == 0 && c.parts == nil {
		return r, nil
	}
	index := int32(len(c.parts))
	if numbered != nil {
		index = numbered.GetValue()
	}
	if c.parts == nil {
		c.parts = map[int32]*pb.OrchestratorResponse{}
	}
	c.parts[index], c.bytes = r, c.bytes+proto.Size(r)
	switch {
	case c.bytes > limit.HistoryBytes:
		return nil, fmt.Errorf("an SDK worker's answer is over the limit of %d MiB; divide the work among children", limit.HistoryBytes>>20)
	case partial:
		return nil, nil
	case int(index) != len(c.parts)-1:
		return nil, fmt.Errorf("only %d of the %d chunks of an SDK worker's answer have come; see that worker's log", len(c.parts), index+1)
	}
	whole := new(pb.OrchestratorResponse)
	for _, i := range slices.Sorted(maps.Keys(c.parts)) {
		proto.Merge(whole, c.parts[i]) // which also ignores the count of 0 events that later chunks have
	}
	return whole, nil
}

// CompleteTurn takes the answer to a turn, or a chunk of it.
func (p *Pool) CompleteTurn(peer string, r *pb.OrchestratorResponse) {
	p.mu.Lock()
	defer p.mu.Unlock()
	it := p.find(r.GetCompletionToken(), peer, address{kind: turn, instance: r.GetInstanceId()})
	if it == nil {
		return
	}
	if wire.LacksOrchestration(r, it.code.name) {
		p.takeBackUnknown(it)
		return
	}
	whole, err := it.chunks.add(r)
	if r.GetRequiresHistory() {
		err = errAbandoned
	}
	if whole != nil || err != nil {
		it.settle(answer{turn: whole, err: err})
		p.forget(it)
	}
}
