package worker

import (
	"context"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/poll"
)

// presence shows on the board that a worker is live, so that the hub is not moved under it. Its leases show most
// workers. Presence is for one that takes no partition, and for one whose locks would hide messages from a move long
// after it was killed.
type presence struct {
	cfg  Config
	code *currentCode
	// mayBeShown says that the board may have the worker.
	mayBeShown bool
}

// run keeps the worker on the board until ctx ends, and then takes it off.
func (p *presence) run(ctx, cleanup context.Context) {
	// A store that is polled less often is written to less often too.
	hub := p.cfg.Store.Hub
	interval := max(15*time.Second, 5*hub.Traits.MaxPollInterval)
	var longLock time.Duration
	if hub.HidesMessages() && p.cfg.LockDuration > limit.ShortHiding {
		longLock = p.cfg.LockDuration
	}
	for ctx.Err() == nil {
		if !p.code.Orchestrates() || longLock > 0 {
			p.mayBeShown = true
			p.showFor(ctx, 2*interval+longLock)
		}
		_ = poll.Sleep(ctx, interval) // The loop notices the end of ctx.
	}
	if p.mayBeShown {
		p.showFor(cleanup, 0)
	}
}

// showFor has the worker count as live for some time from now. It also removes the workers whose time has run out.
func (p *presence) showFor(ctx context.Context, d time.Duration) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	hub := p.cfg.Store.Hub
	err := maintenance.Update(ctx, hub, func(b *maintenance.Board) bool {
		now := hub.Now()
		lazy.Put(&b.LiveWorkers, p.cfg.ID, now.Add(d))
		maps.DeleteFunc(b.LiveWorkers, func(_ string, until time.Time) bool { return !until.After(now) })
		return true
	})
	if err != nil {
		p.cfg.Log.Debug("cannot note the worker on the board", zap.Error(err))
	}
}
