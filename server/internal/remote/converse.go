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
	// answerLimit ends a wait before the engine would give up on it.
	answerLimit = executor.YieldLimit - 5*time.Second
	// lethalAfter is the number of deaths after which an instance is stopped.
	lethalAfter = queue.SuspectAfter + queue.MaxCrashes
)

var errSilent = errors.New("the worker has not answered")

// converse has a turn or a batch answered, by another worker at once if the first
// goes away or gives it back. Ctx must end with errSilent after answerLimit.
//
// Code that kills its worker takes down whatever else was running there. So
// suspects run one at a time, and only the culprit goes on collecting deaths.
func (p *Pool) converse(ctx context.Context, j *job) (answer, error) {
	for {
		a := p.attempt(ctx, j)
		p.mu.Lock()
		deaths, _ := p.deaths.Peek(j.instance)
		lethal := errors.Is(a.err, errLost) && deaths+1 >= lethalAfter
		if a.err == nil || lethal {
			p.deaths.Remove(j.instance)
		} else if errors.Is(a.err, errLost) {
			p.deaths.Add(j.instance, deaths+1)
		}
		p.mu.Unlock()

		switch {
		case a.err == nil:
			return a, nil
		case lethal:
			return a, executor.ErrKillsWorkers
		case !errors.Is(a.err, errLost) && !errors.Is(a.err, errLeft):
			return a, j.code.unavailable(ctx, a.err)
		}
	}
}

func (p *Pool) attempt(ctx context.Context, j *job) answer {
	p.mu.Lock()
	deaths, _ := p.deaths.Peek(j.instance)
	p.mu.Unlock()
	if deaths >= queue.SuspectAfter {
		select {
		case p.quarantine <- struct{}{}:
			defer func() { <-p.quarantine }()
		case <-ctx.Done():
			return answer{err: errBusy}
		}
	}
	for {
		it, err := p.deliver(ctx, j)
		if err != nil {
			return answer{err: err}
		}
		select {
		case a := <-it.answer:
			if errors.Is(a.err, errAbandoned) {
				j.declined = append(j.declined, it.worker)
			} else if !errors.Is(a.err, errUnknownName) {
				return a
			}
		case <-ctx.Done():
			p.mu.Lock()
			defer p.mu.Unlock()
			p.orphan(it)
			it.worker.silent = true
			return answer{err: errSilent}
		}
	}
}

// unavailable words why code has not run, as the reason of a stall.
func (c code) unavailable(ctx context.Context, err error) error {
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), errSilent) {
		return ctx.Err()
	}
	what := c.kind.String() + " " + c.name
	if c.version != "" {
		what = "version " + c.version + " of " + what
	}
	switch {
	case errors.Is(err, errAbsent):
		what = "no SDK worker that has " + what + " is connected; start one"
	case errors.Is(err, errAbandoned):
		what = "every connected SDK worker has given back " + what + "; start one that accepts it"
	case errors.Is(err, errBusy):
		what = fmt.Sprintf("no SDK worker has had room for %s in %v; raise their limits, or start more", what, answerLimit)
	case errors.Is(err, errSilent):
		what = fmt.Sprintf("an SDK worker has not answered for %s in %v; see its log, and move long work into activities", what, answerLimit)
	default:
		what += ": " + err.Error()
	}
	return executor.UnavailableError(what)
}
