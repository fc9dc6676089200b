package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/queue"
)

const (
	// answerLimit ends the wait for a turn or a batch before the engine would give up on it.
	answerLimit = executor.YieldLimit - 5*time.Second
	// maxCrashes is the number of crashes in a row at which an instance is stopped.
	maxCrashes = queue.SuspectAfter + queue.MaxCrashes
)

var errSilent = errors.New("the worker has not answered")

// withAnswerLimit returns a context for [Pool.ask].
func withAnswerLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, answerLimit, errSilent)
}

// ask has a worker answer a turn or a batch. If the worker goes away or gives the job back, another is asked at once.
// The context must come from [withAnswerLimit].
//
// Code that kills its worker takes down whatever else was running there. So an instance that has been in several
// crashes is a suspect, and suspects run one at a time. Only the instance at fault then goes on collecting crashes.
func (p *Pool) ask(ctx context.Context, j *job) (answer, error) {
	for {
		a := p.askOnce(ctx, j)
		switch {
		case a.err == nil:
			p.clearCrashes(j.instance)
			return a, nil
		case errors.Is(a.err, errWorkerStopped):
			// A stop counts against no instance.
		case errors.Is(a.err, errWorkerDied):
			crashes := p.addCrash(j.instance)
			if crashes >= maxCrashes {
				p.clearCrashes(j.instance)
				return a, executor.ErrKillsWorkers
			}
		default:
			return a, j.code.unavailable(ctx, a.err)
		}
	}
}

// askOnce offers a job to workers until one takes it on, and returns what becomes of it there.
func (p *Pool) askOnce(ctx context.Context, j *job) answer {
	if p.isSuspect(j.instance) {
		select {
		case p.suspectSlot <- struct{}{}:
			defer func() { <-p.suspectSlot }()
		case <-ctx.Done():
			return answer{err: errBusy}
		}
	}
	for {
		it, err := p.deliver(ctx, j)
		if err != nil {
			return answer{err: err}
		}
		a := p.awaitAnswer(ctx, it)
		switch {
		case errors.Is(a.err, errAbandoned):
			j.declinedBy = append(j.declinedBy, it.worker)
		case errors.Is(a.err, errLacksCode):
			// The worker is no longer offered this code.
		default:
			return a
		}
	}
}

// awaitAnswer waits for the answer to an item. If ctx ends first, the item's worker counts as silent.
func (p *Pool) awaitAnswer(ctx context.Context, it *item) answer {
	select {
	case a := <-it.answer:
		a.worker = it.worker
		return a
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		p.orphan(it)
		it.worker.silent = true
		return answer{err: errSilent}
	}
}

func (p *Pool) isSuspect(instance string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	crashes, _ := p.crashes.Peek(instance)
	return crashes >= queue.SuspectAfter
}

// addCrash returns the instance's new number of crashes.
func (p *Pool) addCrash(instance string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	crashes, _ := p.crashes.Peek(instance)
	p.crashes.Add(instance, crashes+1)
	return crashes + 1
}

func (p *Pool) clearCrashes(instance string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.crashes.Remove(instance)
}

// unavailable returns the error that stalls an instance whose code has not run because of err.
func (c code) unavailable(ctx context.Context, err error) error {
	endedByEngine := ctx.Err() != nil && !errors.Is(context.Cause(ctx), errSilent)
	if endedByEngine {
		return ctx.Err()
	}
	return executor.UnavailableError(c.stallReason(err))
}

func (c code) stallReason(err error) string {
	what := c.kind.String() + " " + c.name
	if c.version != "" {
		what = "version " + c.version + " of " + what
	}
	tooLarge, isTooLarge := errors.AsType[*tooLargeError](err)
	switch {
	case isTooLarge:
		return what + " " + tooLarge.Error()
	case errors.Is(err, errNoWorker):
		return "no SDK worker that has " + what + " is connected; start one"
	case errors.Is(err, errAbandoned):
		return "every connected SDK worker has given back " + what + "; start one that accepts it"
	case errors.Is(err, errBusy):
		return fmt.Sprintf("no SDK worker has had room for %s in %v; "+
			"raise their limits, or start more", what, answerLimit)
	case errors.Is(err, errSilent):
		return fmt.Sprintf("an SDK worker has not answered for %s in %v; "+
			"see its log, and move long work into activities", what, answerLimit)
	default:
		return what + ": " + err.Error()
	}
}
