package worker

import (
	"cmp"
	"context"
	"os"
	"reflect"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/release"
	"github.com/taskhub-go/durable/internal/storage"
)

const (
	// announcePatience bounds each write of a worker's presence.
	announcePatience = 5 * time.Second
	// announcePause is the least time between two writes, since SDK workers may come and go by the hundred.
	announcePause = 500 * time.Millisecond
)

// announcer tells the hub that a worker is live and what it can run. Operators read that, and it keeps the hub from
// being moved under the worker.
type announcer struct {
	hub  *storage.Hub
	log  *zap.Logger
	code *currentCode
	// codeChanged says that the code may have other names now.
	codeChanged poll.Signal
	// self is what the worker has last tried to write.
	self presence.Worker
}

// newAnnouncer takes the worker's sign of life, which may be zero.
func newAnnouncer(cfg Config, code *currentCode, sign storage.Sign) *announcer {
	hub := cfg.Store.Hub
	host, _ := os.Hostname() // The ID is enough without the name.
	self := presence.Worker{
		Sign:      cmp.Or(sign, storage.NewSign()),
		ID:        cfg.ID,
		Host:      host,
		Release:   release.Version,
		App:       cfg.App,
		StartedAt: hub.Now(),
	}
	if hub.HidesMessages() && cfg.LockDuration > limit.ShortHiding {
		self.LongLock = cfg.LockDuration
	}
	return &announcer{hub: hub, log: cfg.Log, code: code, codeChanged: poll.NewSignal(), self: self}
}

// run keeps the worker's presence fresh until ctx ends, and then removes it.
func (a *announcer) run(ctx, cleanup context.Context) {
	interval := presence.RenewalInterval(a.hub)
	for isFirst := true; ctx.Err() == nil; isFirst = false {
		pause := interval
		// The write does not take ctx, since a write that was cut off could land after the removal.
		if err := a.announce(cleanup, 2*interval); err != nil {
			a.log.Debug("cannot tell the hub that the worker is live", zap.Error(err))
			pause = interval / 5
		}
		if isFirst {
			a.sweep(ctx)
		}
		a.waitForChange(ctx, pause)
	}
	if err := presence.Remove(cleanup, a.hub, a.self.Sign); err != nil {
		a.log.Debug("cannot tell the hub that the worker has stopped", zap.Error(err))
	}
}

// announce has the worker count as live for some time from now.
func (a *announcer) announce(ctx context.Context, life time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, announcePatience)
	defer cancel()
	a.self.Inventory = a.code.Inventory()
	a.self.SeenAt = a.hub.Now()
	a.self.LiveUntil = a.self.SeenAt.Add(life)
	return presence.Save(ctx, a.hub, a.self)
}

// sweep keeps a worker that crashes again and again from piling up blobs until the orphans job runs.
func (a *announcer) sweep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, announcePatience)
	defer cancel()
	_ = presence.Sweep(ctx, a.hub) // The next worker to start tries again.
}

// waitForChange returns when the code differs from what was last announced, when a time has passed, or when ctx ends.
func (a *announcer) waitForChange(ctx context.Context, longest time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	for poll.Sleep(ctx, announcePause) == nil {
		select {
		case <-a.codeChanged:
		case <-ctx.Done():
			return
		}
		if !reflect.DeepEqual(a.code.Inventory(), a.self.Inventory) {
			return
		}
	}
}
