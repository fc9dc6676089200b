package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/taskhub"
)

var traits = sqlstore.Traits(10 * time.Second)

// Option configures [URL] and [Pool].
type Option struct{ apply func(*options) }

type options struct {
	listenURL            string
	withoutNotifications bool
}

// ListenAt names a direct address of the same database, for the one connection that waits for notifications. A hub
// needs that behind a pooler such as PgBouncer. Without it, such a hub finds work by polling alone.
func ListenAt(url string) Option {
	return Option{func(o *options) { o.listenURL = url }}
}

// WithoutNotifications has a hub neither send notifications nor listen for them. It then notices what other processes
// do by polling, within Options.MaxPollInterval, and a dead worker only when its leases and locks have run out.
func WithoutNotifications() Option {
	return Option{func(o *options) { o.withoutNotifications = true }}
}

// URL returns the storage in the database at a URL, such as postgres://user:password@host:5432/database. It also takes
// libpq's form with keywords, and reads libpq's variables and password file. Opening a hub creates its schema, but not
// the database.
//
// Each open hub has a pool of up to 8 connections, or as many as the URL's pool_max_conns says. It has up to 3 more, to
// renew its leases and to listen. If the URL names several hosts, the hub uses the one that accepts writes.
func URL(url string, opts ...Option) taskhub.Storage {
	return newStore(opts, func(ctx context.Context) (connected, error) { return connectTo(ctx, url) })
}

// Pool returns the storage in the database of a pool that the caller lends. The caller closes the pool after the hub.
//
// Each open hub also makes up to 3 connections of its own, with the pool's settings. So it can renew its leases and
// listen however busy the pool is.
func Pool(pool *pgxpool.Pool, opts ...Option) taskhub.Storage {
	return newStore(opts, func(ctx context.Context) (connected, error) { return borrow(ctx, pool) })
}

func newStore(opts []Option, connect func(context.Context) (connected, error)) taskhub.Storage {
	var o options
	for _, opt := range opts {
		opt.apply(&o)
	}
	store := storage.NewStore(func(ctx context.Context, spec storage.Spec) (*storage.Hub, error) {
		c, err := connect(ctx)
		if err != nil {
			return nil, err
		}
		hub, err := open(ctx, c, spec, o)
		if err != nil {
			c.close()
			return nil, fmt.Errorf("%s: %w", c.location(), err)
		}
		return hub, nil
	})
	return storage.WithTraits(store, traits)
}

func open(ctx context.Context, c connected, spec storage.Spec, o options) (*storage.Hub, error) {
	row, err := findOrCreateHub(ctx, c.pool, spec)
	if err != nil {
		return nil, explain(err)
	}
	d, err := newDB(c, row.key, spec)
	if err != nil {
		return nil, err
	}
	listenAt := listenerAddress{behindPooler: c.server.behindPooler}
	if o.listenURL != "" {
		listenAt, err = d.checkListenURL(ctx, o.listenURL)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the address for notifications: %w", err), d.close())
	}
	d.clock.observe(c.server.time)
	if !c.server.fsync {
		spec.Log.Warn("the database needs attention", zap.String("problem", fsyncWarning))
	}

	hub := &storage.Hub{
		Info:           row.info,
		Location:       c.location(),
		Traits:         traits,
		EnvelopeFormat: storage.JSON{},
		Queues:         queues{d},
		Leases:         leases{d},
		TimedLeases:    storage.TimedLeasesIn(timedLeaseTable{d}),
		Blobs:          blobs{d},
		Atomic:         instances{d},
		Completions:    completions{d},
		Board:          board{d},
		Fences:         fences{d},
		Database:       d,
		KeptResults:    keptResults{d},
		Delete:         d.deleteHub,
		Close:          d.close,
		Skew:           d.clock.skew,
	}
	if o.withoutNotifications {
		return hub, nil
	}
	n := newNotifier(d, listenAt.config)
	hub.Notifier = n
	// A pooler's sessions begin and end regardless of its clients, and so say nothing of them.
	if !listenAt.behindPooler {
		n.signs = newSigns(d, cmp.Or(listenAt.config, c.pool.Config().ConnConfig))
		hub.Signs = n.signs
	}
	return hub, nil
}
