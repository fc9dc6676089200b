package remote

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
)

// A worker runs all the operations that it is sent before it answers. So each entity name has a limit on its batches,
// which starts at firstBatchLimit and is adjusted to make a batch take about batchTime.
const (
	firstBatchLimit = 16
	batchTime       = time.Second
)

// runBatch has a worker run the first of an entity's operations, as many as fit in a batch.
func (p *Pool) runBatch(
	ctx context.Context, id string, state history.Payload, operations []history.Message,
) (executor.Batch, error) {
	ctx, cancel := withAnswerLimit(ctx)
	defer cancel()
	name, _ := ids.SplitEntity(id)
	size := p.batchSize(name, state, operations)
	for {
		result, err := p.askBatch(ctx, id, state, operations[:size])
		if err != nil {
			return executor.Batch{}, err
		}
		b, refusal := wire.Batch(result, size, time.Now())
		if refusal == nil {
			return b, nil
		}
		if size == 1 {
			return executor.Batch{State: state, Results: []executor.Result{{Failure: refusal}}}, nil
		}
		// The answer does not show which operation has asked for what a hub cannot do, so half of them run again.
		size = (size + 1) / 2
	}
}

// askBatch sends operations to a worker. The answer that it returns has at least one result.
func (p *Pool) askBatch(
	ctx context.Context, id string, state history.Payload, operations []history.Message,
) (*pb.EntityBatchResult, error) {
	name, _ := ids.SplitEntity(id)
	work := &pb.WorkItem_EntityRequestV2{EntityRequestV2: wire.Operations(id, state, operations)}
	j := &job{
		code:    code{kind: batch, name: name},
		address: address{kind: batch, instance: id},
		whole:   newRequest(&pb.WorkItem{Request: work}),
	}
	began := time.Now()
	a, err := p.ask(ctx, j)
	p.adjustBatchLimit(name, len(operations), time.Since(began))
	if err != nil {
		return nil, err
	}
	if failure := a.batch.GetFailureDetails(); failure != nil || len(a.batch.GetResults()) == 0 {
		// The reason is logged, so it leaves out the failure's message, which may quote a payload.
		reason := fmt.Errorf("an SDK worker could not run it (%.60q); see that worker's log", failure.GetErrorType())
		return nil, j.code.unavailable(ctx, reason)
	}
	return a.batch, nil
}

// batchSize returns how many of the operations to send at once. The first is sent whatever its size.
func (p *Pool) batchSize(name string, state history.Payload, operations []history.Message) int {
	p.mu.Lock()
	size := min(p.batchLimit(name), len(operations))
	p.mu.Unlock()
	bytes := len(state.Text())
	for i := range size {
		bytes += wire.OperationSize(operations[i])
		if i > 0 && bytes > limit.ReplyBytes {
			return i
		}
	}
	return size
}

// batchLimit needs p.mu.
func (p *Pool) batchLimit(name string) int {
	most, _ := p.batchLimits.Get(name)
	return cmp.Or(most, firstBatchLimit)
}

// adjustBatchLimit lowers an entity's limit after a slow batch, and doubles it after a full and quick one.
func (p *Pool) adjustBatchLimit(name string, size int, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	current := p.batchLimit(name)
	switch {
	case took > batchTime:
		fitting := int(time.Duration(size) * batchTime / took)
		p.batchLimits.Add(name, max(1, fitting))
	case took < batchTime/2 && size == current:
		p.batchLimits.Add(name, 2*current)
	}
}

// CompleteBatch takes the answer to a batch of operations.
func (p *Pool) CompleteBatch(r *pb.EntityBatchResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	it := p.matchAnswer(r.GetCompletionToken(), "", address{kind: batch})
	if it == nil {
		return
	}
	if wire.LacksEntity(r, it.code.name) {
		p.noteLackingCode(it)
		return
	}
	p.finish(it, answer{batch: r})
}
