package remote

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
)

const (
	// slotWait is how long an activity waits for a slot before it goes back to the queue.
	slotWait = 5 * time.Second
	// lateBytes bounds a late result that is kept for its activity's next delivery.
	lateBytes = 64 << 10
)

func (p *Pool) runActivity(ctx context.Context, m history.Message) executor.ActivityResult {
	j := &job{
		code: code{kind: activity, name: m.Event.Name, version: m.Event.Version}, messageID: m.ID,
		address: address{activity, m.To.InstanceID, int32(wire.ActionID(m.Event))},
		request: func(*worker) (*pb.WorkItem, []*pb.HistoryEvent) {
			return &pb.WorkItem{Request: &pb.WorkItem_ActivityRequest{ActivityRequest: wire.Activity(m)}}, nil
		},
	}
	// No SDK can cancel an activity, and one that may have started reports its real outcome.
	canceled := func() bool {
		why := interruption(ctx).Failure
		return why != nil && why.Is(executor.Canceled)
	}
	if canceled() {
		ctx = context.WithoutCancel(ctx)
	}
	for {
		patience, cancel := context.WithTimeout(ctx, slotWait)
		it, err := p.deliver(patience, j)
		cancel()
		calledOff, isCalledOff := errors.AsType[*calledOffError](err)
		switch {
		case isCalledOff:
			return calledOff.result
		case errors.Is(err, errAnswered):
			return p.takeLate(m.ID)
		case errors.Is(err, errBusy):
			return executor.ActivityResult{Kind: executor.Declined}
		case err != nil:
			return executor.ActivityResult{Kind: executor.NotRegistered}
		}
		var a answer
		select {
		case a = <-it.answer:
		case <-ctx.Done():
			if !canceled() {
				return interruption(ctx)
			}
			a = <-it.answer
		}
		switch {
		case a.err == nil:
			return executor.ResultOf(wire.ActivityOutcome(a.activity))
		case errors.Is(a.err, errLost):
			return executor.ActivityResult{Kind: executor.WorkerLost}
		case errors.Is(a.err, errLeft):
			return executor.ActivityResult{Kind: executor.Interrupted}
		}
		j.declined, j.delayed = append(j.declined, it.worker), true
	}
}

func (p *Pool) takeLate(messageID string) executor.ActivityResult {
	p.mu.Lock()
	late, kept := p.late.Peek(messageID)
	p.late.Remove(messageID)
	p.mu.Unlock()
	if !kept {
		return executor.ActivityResult{Kind: executor.Declined}
	}
	return executor.ResultOf(wire.ActivityOutcome(late))
}

// interruption is the failure for which the engine has ended ctx, or else has the activity put back.
func interruption(ctx context.Context) executor.ActivityResult {
	if why, ok := errors.AsType[*history.Failure](context.Cause(ctx)); ok {
		return executor.FailedWith(why)
	}
	return executor.ActivityResult{Kind: executor.Declined}
}

// CompleteActivity takes an activity's outcome. One that is late still counts if no other has come.
func (p *Pool) CompleteActivity(peer string, r *pb.ActivityResponse) {
	p.mu.Lock()
	defer p.mu.Unlock()
	it := p.find(r.GetCompletionToken(), peer, address{activity, r.GetInstanceId(), r.GetTaskId()})
	if it == nil {
		return
	}
	if wire.LacksActivity(r, it.code.name) {
		p.takeBackUnknown(it)
		return
	}
	heard := false
	for _, other := range p.at[it.address] {
		if other.messageID == it.messageID && other.expiry == nil {
			other.settle(answer{activity: r})
			heard = true
		}
	}
	p.forget(it)
	if !heard && proto.Size(r) <= lateBytes {
		p.late.Add(it.messageID, r)
		p.lateAt.Add(it.code.name, time.Now())
		p.changed()
	}
}
