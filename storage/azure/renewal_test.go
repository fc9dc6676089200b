package azure

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
)

// replyAfter makes a request at once, and holds its reply back.
func replyAfter(delay time.Duration) azurite.Hook {
	return func(r azurite.Request, do func() error) error {
		err := do()
		select {
		case <-time.After(delay):
			return err
		case <-r.Done:
			return errors.New("the caller has given up")
		}
	}
}

func loseReply(_ azurite.Request, do func() error) error {
	return errors.Join(do(), errors.New("the connection broke"))
}

// onFirstRenewal passes only the first update of a message through the hook.
func onFirstRenewal(hook azurite.Hook) azurite.Hook {
	var updates atomic.Int64
	return func(r azurite.Request, do func() error) error {
		if r.Op == "queue update" && updates.Add(1) == 1 {
			return hook(r, do)
		}
		return do()
	}
}

// triesOfOneRenewal counts the first try and the SDK's retries.
const triesOfOneRenewal = 4

// loseReplyAndFailRetries has the first renewal take effect and yet fail, so that only the next one is refused.
func loseReplyAndFailRetries() azurite.Hook {
	var updates atomic.Int64
	return func(r azurite.Request, do func() error) error {
		if r.Op != "queue update" {
			return do()
		}
		try := updates.Add(1)
		switch {
		case try == 1:
			return loseReply(r, do)
		case try <= triesOfOneRenewal:
			return errors.New("busy")
		default:
			return do()
		}
	}
}

// activityRun is a run of an activity that has ended.
type activityRun struct {
	began, ended time.Time
	wasCanceled  bool
}

// registerSlowGreeting has Sequence call one activity that takes so long, and returns the runs of that activity.
func (b *bed) registerSlowGreeting(takes time.Duration) <-chan activityRun {
	runs := make(chan activityRun, 100)
	Sequence.Register(b.reg, greetOnce)
	Greet.Register(b.reg, func(ctx context.Context, _ string) (string, error) {
		began := time.Now()
		select {
		case <-time.After(takes):
		case <-ctx.Done():
		}
		runs <- activityRun{began, time.Now(), ctx.Err() != nil}
		return "", ctx.Err()
	})
	return runs
}

// startWorkerWith starts a worker whose requests pass through the hook, and so many instances of Sequence. It returns
// when their activities are running.
func (b *bed) startWorkerWith(hook azurite.Hook, instances int) {
	b.account.SetFaults(azurite.Faults{})
	hub := b.client(hook)
	must(hub.StartWorker(b.ctx(), b.reg, nil))(b)
	time.Sleep(time.Second)
	for i := range instances {
		b.start(hub, Sequence, fmt.Sprint(i), "")
	}
	time.Sleep(2 * time.Second)
}

// takeWorkItem polls as another worker would, and returns when it has got a work item.
func (b *bed) takeWorkItem() time.Time {
	other := queues{b.raw(nil)}
	ctx := b.ctx()
	lock := storage.Lock{Reader: 1, For: time.Hour}
	for len(must(other.Receive(ctx, storage.WorkItems, lock, 1, storage.Filter{}))(b)) == 0 {
		time.Sleep(250 * time.Millisecond)
	}
	return time.Now()
}

func TestSlowReplyToARenewalCostsNoActivityItsLock(t *testing.T) {
	for _, delay := range []time.Duration{5 * time.Second, 28 * time.Second} {
		t.Run(delay.String(), func(t *testing.T) {
			inBed(t, func(b *bed) {
				runs := b.registerSlowGreeting(45 * time.Second)
				var updates atomic.Int64
				slowOnce := onFirstRenewal(replyAfter(delay))
				b.startWorkerWith(func(r azurite.Request, do func() error) error {
					if r.Op == "queue update" {
						updates.Add(1)
					}
					return slowOnce(r, do)
				}, 3)

				time.Sleep(25 * time.Second)
				// Each activity is renewed at least twice by now, and the slow renewal has had a second request.
				if updates.Load() < 6 {
					b.Errorf("there were %d renewals, so the others have waited for the slow one", updates.Load())
				}
				for range 3 {
					same(b, "whether an activity was canceled", (<-runs).wasCanceled, false)
				}
			})
		})
	}
}

func TestSlowReplyToARenewalKeepsAControlMessageDeletable(t *testing.T) {
	inBed(t, func(b *bed) {
		ctx := b.ctx()
		q := queues{b.raw(onFirstRenewal(replyAfter(10 * time.Second)))}
		lock := storage.Lock{Reader: 1, For: traits.LockDuration}
		items := must(q.Send(ctx, []storage.Outgoing{{Queue: storage.Control(0), Body: []byte("{}"), Lock: lock}}))(b)
		renewal := storage.Update{Item: items[0], Hide: lock.For, HeldUntil: time.Now().Add(lock.For)}
		renewed := q.Update(ctx, []storage.Update{renewal})[0]
		ok(b, renewed.Err)
		items[0].Receipt = renewed.Receipt
		ok(b, q.Delete(ctx, items))
		same(b, "messages", must(q.Count(ctx, storage.Control(0)))(b), 0)
	})
}

func TestActivityWhoseReceiptIsLostRunsUntilItsLockEnds(t *testing.T) {
	for name, hook := range map[string]azurite.Hook{
		"broken":            onFirstRenewal(loseReply),
		"silent":            onFirstRenewal(replyAfter(time.Hour)),
		"broken, then busy": loseReplyAndFailRetries(),
	} {
		t.Run(name, func(t *testing.T) {
			inBed(t, func(b *bed) {
				runs := b.registerSlowGreeting(time.Hour)
				b.startWorkerWith(func(r azurite.Request, do func() error) error {
					if r.Op == "queue receive" {
						return errors.New("busy") // The worker must not get the message back itself.
					}
					return hook(r, do)
				}, 1)
				taken := b.takeWorkItem()
				run := <-runs
				early := taken.Sub(run.ended)
				if !run.wasCanceled || early < 0 || early > 4*time.Second {
					b.Errorf("the activity ended %v before another worker got it; canceled: %v", early, run.wasCanceled)
				}
			})
		})
	}
}

func TestActivityIsCanceledWhenARenewalFindsItsLockTaken(t *testing.T) {
	inBed(t, func(b *bed) {
		runs := b.registerSlowGreeting(time.Hour)
		var isCutOff atomic.Bool
		isCutOff.Store(true)
		b.startWorkerWith(func(r azurite.Request, do func() error) error {
			if r.Op == "queue update" && isCutOff.Load() {
				<-r.Done
				return errors.New("no answer")
			}
			return do()
		}, 1)
		b.takeWorkItem()
		time.Sleep(15 * time.Second) // The worker has begun a second renewal, which hangs too.
		isCutOff.Store(false)
		reconnected := time.Now()
		run := <-runs
		if late := run.ended.Sub(reconnected); !run.wasCanceled || late > shortTimeout {
			b.Errorf("the activity ran on for %v; canceled: %v", late, run.wasCanceled)
		}
	})
}

// A worker whose clocks stood still finds its receipt replaced while it believes that the lock lasts. The test brings
// that about by making the first renewal itself, and answering the worker as if that renewal had never arrived.
func TestRefusedRenewalCancelsAtOnceIfEveryRequestWasAnswered(t *testing.T) {
	for name, busyReplies := range map[string]int64{"first": 0, "retry": 1, "next renewal": triesOfOneRenewal} {
		t.Run(name, func(t *testing.T) {
			inBed(t, func(b *bed) {
				runs := b.registerSlowGreeting(time.Hour)
				var updates atomic.Int64
				refusals := make(chan time.Time, 100)
				b.startWorkerWith(func(r azurite.Request, do func() error) error {
					if r.Op != "queue update" {
						return do()
					}
					if updates.Add(1) <= busyReplies {
						return errors.New("busy")
					}
					refusals <- time.Now()
					return errors.Join(do(), do())
				}, 1)
				run := <-runs
				late := run.ended.Sub(<-refusals)
				if !run.wasCanceled || late > time.Second {
					b.Errorf("the activity ran on for %v; canceled: %v", late, run.wasCanceled)
				}
			})
		})
	}
}

func TestOnlyATryWithAnUnknownOutcomeIsUnanswered(t *testing.T) {
	for status, want := range map[int]bool{204: false, 403: false, 404: false, 503: false, 500: true, 504: true} {
		same(t, fmt.Sprint("unanswered after ", status), isUnanswered(&http.Response{StatusCode: status}, nil), want)
	}
	for op, want := range map[string]bool{"dial": false, "write": true, "read": true} {
		err := fmt.Errorf("put: %w", &net.OpError{Op: op, Err: errors.New("failed")})
		same(t, "unanswered after a failed "+op, isUnanswered(nil, err), want)
	}
}
