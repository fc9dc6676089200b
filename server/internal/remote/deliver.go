package remote

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/executor"
)

// maxWaitingActivities bounds the activities that wait for a slot, since each holds one of the engine's slots.
const maxWaitingActivities = 32

// These say why a job was not delivered.
var (
	errNoWorker      = errors.New("no worker has the code")
	errBusy          = errors.New("no worker has room")
	errHasLateResult = errors.New("an earlier delivery has been answered")
)

// calledOffError says that the engine no longer wants an activity that was delayed.
type calledOffError struct {
	// result is what the activity must return.
	result executor.ActivityResult
}

func (e *calledOffError) Error() string { return "the activity is not to begin" }

// job is something to run, on any worker.
type job struct {
	code code
	address
	// messageID is set for an activity.
	messageID string
	// whole is the job in one message. Fetching, unless nil, takes its place for a worker that can fetch a history.
	whole, fetching *request
	// declinedBy holds the workers that have given the job back.
	declinedBy []*worker
	// delayed says that the job has waited for a slot, or has been given back.
	delayed bool
}

func (j *job) requestFor(w *worker) *request {
	if w.canFetchHistory && j.fetching != nil {
		return j.fetching
	}
	return j.whole
}

// deliver waits for a worker with a free slot, and sends it the job.
func (p *Pool) deliver(ctx context.Context, j *job) (*item, error) {
	for {
		it, err := p.reserve(ctx, j)
		if err != nil {
			return nil, err
		}
		if j.kind == activity && j.delayed {
			instead, mayBegin := executor.MayBegin(ctx)
			if !mayBegin {
				p.unreserve(it)
				return nil, &calledOffError{instead}
			}
		}
		sent := p.send(ctx, j, it)
		if sent {
			return it, nil
		}
		p.unreserve(it)
		if ctx.Err() != nil {
			return nil, errBusy
		}
		// The worker has left, so the job goes to another.
		j.delayed = true
	}
}

// send passes an item to its worker's stream. It reports false if the worker leaves or ctx ends first.
func (p *Pool) send(ctx context.Context, j *job, it *item) bool {
	work := j.requestFor(it.worker).withToken(it.token)
	select {
	case it.worker.toSend <- work:
		return true
	case <-it.worker.gone:
		return false
	case <-ctx.Done():
		return false
	}
}

// reserve waits for a worker with a free slot, and returns an item that holds the slot.
func (p *Pool) reserve(ctx context.Context, j *job) (*item, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if j.kind == activity && p.lateResults.Contains(j.messageID) {
			return nil, errHasLateResult
		}
		w, err := p.choose(j)
		if err == nil {
			return p.addItem(j, w), nil
		}
		tooManyWait := j.kind == activity && p.waitingActivities >= maxWaitingActivities
		if !errors.Is(err, errBusy) || tooManyWait || ctx.Err() != nil {
			return nil, err
		}
		j.delayed = true
		p.waitForSlot(ctx, j.kind)
	}
}

// unreserve frees the slot of an item that was never sent.
func (p *Pool) unreserve(it *item) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget(it)
}

// choose returns the best worker that can take the job now, or the reason that there is none. It needs p.mu.
func (p *Pool) choose(j *job) (*worker, error) {
	var best *worker
	var tooLarge error
	someCanRun := false
	now := time.Now()
	wanted := p.withSpellingRule(j.code)
	for _, w := range p.workers {
		if !w.has(wanted) || slices.Contains(j.declinedBy, w) {
			continue
		}
		if bytes := j.requestFor(w).bytes; w.sizes.refuses(bytes, now) {
			tooLarge = &tooLargeError{bytes}
			continue
		}
		someCanRun = true
		if !w.hasRoomFor(j, now) || p.wouldConfuseAnswers(j, w) {
			continue
		}
		if best == nil || w.isBetterThan(best, j) {
			best = w
		}
	}
	switch {
	case best != nil:
		return best, nil
	case someCanRun:
		return nil, errBusy
	case tooLarge != nil:
		return nil, tooLarge
	case len(j.declinedBy) > 0:
		return nil, errAbandoned
	default:
		return nil, errNoWorker
	}
}

// waitForSlot waits until a slot may be free, or ctx ends. It needs p.mu, and unlocks it while it waits.
func (p *Pool) waitForSlot(ctx context.Context, k kind) {
	if k == activity {
		p.waitingActivities++
		defer func() { p.waitingActivities-- }()
	}
	if p.slotsChanged == nil {
		p.slotsChanged = make(chan struct{})
	}
	slotsChanged := p.slotsChanged
	p.mu.Unlock()
	select {
	case <-slotsChanged:
	case <-ctx.Done():
	}
	p.mu.Lock()
}

func (p *Pool) wakeWaitingJobsAfter(d time.Duration) {
	time.AfterFunc(d, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.wakeWaitingJobs()
	})
}

// wakeWaitingJobs has the jobs that wait for a slot look again. It needs p.mu.
func (p *Pool) wakeWaitingJobs() {
	if p.slotsChanged != nil {
		close(p.slotsChanged)
		p.slotsChanged = nil
	}
}
