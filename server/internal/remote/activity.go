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
	// lateResultBytes bounds a late result that is kept for its activity's next delivery.
	lateResultBytes = 64 << 10
)

func activityJob(m history.Message) *job {
	work := &pb.WorkItem_ActivityRequest{ActivityRequest: wire.Activity(m)}
	return &job{
		code:      code{kind: activity, name: m.Event.Name, version: m.Event.Version, queue: m.Event.Queue},
		address:   address{kind: activity, instance: m.To.InstanceID, step: int32(wire.ActionID(m.Event))},
		messageID: m.ID,
		whole:     newRequest(&pb.WorkItem{Request: work}),
	}
}

// runActivity has a worker run an activity. It ignores a cancel, since no SDK can cancel an activity, and an
// activity that may have begun must report its real outcome.
func (p *Pool) runActivity(ctx context.Context, m history.Message) executor.ActivityResult {
	if isCanceled(ctx) {
		ctx = context.WithoutCancel(ctx)
	}
	j := activityJob(m)
	for {
		slotCtx, cancel := context.WithTimeout(ctx, slotWait)
		it, err := p.deliver(slotCtx, j)
		cancel()
		if err != nil {
			return p.resultOfUndelivered(j, err)
		}

		var a answer
		select {
		case a = <-it.answer:
		case <-ctx.Done():
			if !isCanceled(ctx) {
				return resultOfInterrupted(ctx)
			}
			a = <-it.answer
		}
		switch {
		case a.err == nil:
			return executor.ResultOf(wire.ActivityOutcome(a.activity))
		case errors.Is(a.err, errWorkerDied):
			return executor.ActivityResult{Kind: executor.WorkerLost}
		case errors.Is(a.err, errWorkerStopped):
			return executor.ActivityResult{Kind: executor.Interrupted}
		}
		// The worker has given the activity back, or lacks its code.
		j.declinedBy = append(j.declinedBy, it.worker)
		j.delayed = true
	}
}

// isCanceled reports whether the engine has ended ctx because the activity was canceled.
func isCanceled(ctx context.Context) bool {
	failure, ok := errors.AsType[*history.Failure](context.Cause(ctx))
	return ok && failure.Is(executor.Canceled)
}

// resultOfInterrupted returns the failure for which the engine has ended ctx. Without one, the activity is declined.
func resultOfInterrupted(ctx context.Context) executor.ActivityResult {
	if failure, ok := errors.AsType[*history.Failure](context.Cause(ctx)); ok {
		return executor.FailedWith(failure)
	}
	return executor.ActivityResult{Kind: executor.Declined}
}

// resultOfUndelivered returns the result of an activity for which [Pool.deliver] has failed with err.
func (p *Pool) resultOfUndelivered(j *job, err error) executor.ActivityResult {
	calledOff, isCalledOff := errors.AsType[*calledOffError](err)
	tooLarge, isTooLarge := errors.AsType[*tooLargeError](err)
	switch {
	case isCalledOff:
		return calledOff.result
	case isTooLarge:
		return executor.ActivityResult{Kind: executor.TooLarge, Problem: tooLarge.Error()}
	case errors.Is(err, errHasLateResult):
		return p.takeLateResult(j.messageID)
	case errors.Is(err, errBusy):
		return executor.ActivityResult{Kind: executor.Declined}
	default:
		return executor.ActivityResult{Kind: executor.NotRegistered}
	}
}

// mayHaveLateResult reports whether a late result has come lately for an activity of this name.
func (p *Pool) mayHaveLateResult(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	last, _ := p.lastLateResult.Peek(name)
	return time.Since(last) < orphanLife
}

func (p *Pool) takeLateResult(messageID string) executor.ActivityResult {
	p.mu.Lock()
	late, kept := p.lateResults.Peek(messageID)
	p.lateResults.Remove(messageID)
	p.mu.Unlock()
	if !kept {
		return executor.ActivityResult{Kind: executor.Declined}
	}
	return executor.ResultOf(wire.ActivityOutcome(late))
}

// CompleteActivity takes an activity's outcome. A late outcome still counts if no other has come: it answers a later
// delivery of the same message, or is kept for the next one.
func (p *Pool) CompleteActivity(peer string, r *pb.ActivityResponse) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := address{kind: activity, instance: r.GetInstanceId(), step: r.GetTaskId()}
	it := p.matchAnswer(r.GetCompletionToken(), peer, at)
	if it == nil {
		return
	}
	if wire.LacksActivity(r, it.code.name) {
		p.noteLackingCode(it)
		return
	}
	wasAwaited := false
	for _, delivery := range p.byAddress[it.address] {
		if delivery.messageID == it.messageID && !delivery.isOrphan() {
			delivery.settle(answer{activity: r})
			wasAwaited = true
		}
	}
	p.forget(it)
	if !wasAwaited && proto.Size(r) <= lateResultBytes {
		p.lateResults.Add(it.messageID, r)
		p.lastLateResult.Add(it.code.name, time.Now())
		p.changed()
	}
}
