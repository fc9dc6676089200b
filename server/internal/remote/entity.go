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

// A worker runs all that it is sent before it answers, so the size of a kind of
// entity's batches follows how long they take.
const (
	firstBatch = 16
	batchTime  = time.Second
)

func (p *Pool) runBatch(ctx context.Context, id string, state history.Payload, operations []history.Message) (executor.Batch, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit, errSilent)
	defer cancel()
	name, _ := ids.SplitEntity(id)
	c := code{kind: batch, name: name}
	for operations = operations[:p.batchSize(name, state, operations)]; ; operations = operations[:(len(operations)+1)/2] {
		began := time.Now()
		a, err := p.converse(ctx, &job{code: c, address: address{kind: batch, instance: id}, request: func(*worker) (*pb.WorkItem, []*pb.HistoryEvent) {
			return &pb.WorkItem{Request: &pb.WorkItem_EntityRequestV2{EntityRequestV2: wire.Operations(id, state, operations)}}, nil
		}})
		p.timed(name, len(operations), time.Since(began))
		switch {
		case err != nil:
			return executor.Batch{}, err
		case a.batch.GetFailureDetails() != nil || len(a.batch.GetResults()) == 0:
			// Not its text, which may quote a payload: this reason is logged.
			return executor.Batch{}, c.unavailable(ctx, fmt.Errorf("an SDK worker could not run it (%.60q); see that worker's log", a.batch.GetFailureDetails().GetErrorType()))
		}
		b, refused := wire.Batch(a.batch, len(operations), time.Now())
		if refused == nil {
			return b, nil
		} else if len(operations) == 1 {
			return executor.Batch{State: state, Results: []executor.Result{{Failure: refused}}}, nil
		}
	}
}

// mostOperations needs p.mu.
func (p *Pool) mostOperations(name string) int {
	most, _ := p.sizes.Get(name)
	return cmp.Or(most, firstBatch)
}

func (p *Pool) batchSize(name string, state history.Payload, operations []history.Message) int {
	p.mu.Lock()
	most := p.mostOperations(name)
	p.mu.Unlock()
	n, bytes := 0, len(state.Text())
	for ; n < min(most, len(operations)); n++ {
		bytes += len(operations[n].Event.Payload.Text())
		if bytes > limit.ReplyBytes && n > 0 {
			break
		}
	}
	return n
}

func (p *Pool) timed(name string, operations int, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if most := p.mostOperations(name); took > batchTime {
		p.sizes.Add(name, max(1, int(time.Duration(operations)*batchTime/took)))
	} else if took < batchTime/2 && operations == most {
		p.sizes.Add(name, 2*most)
	}
}

// CompleteBatch takes the answer to a batch of operations.
func (p *Pool) CompleteBatch(r *pb.EntityBatchResult) {
	p.mu.Lock()
	defer p.mu.Unlock()
	it := p.find(r.GetCompletionToken(), "", address{kind: batch})
	if it == nil {
		return
	}
	if wire.LacksEntity(r, it.code.name) {
		p.takeBackUnknown(it)
		return
	}
	it.settle(answer{batch: r})
	p.forget(it)
}
