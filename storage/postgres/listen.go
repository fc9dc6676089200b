package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// listenerPing is how long a listener hears nothing before it checks that its server is still there.
const listenerPing = 5 * time.Second

func (n *notifier) Listen(ctx context.Context, to storage.Listener) {
	if n.db.server.behindPooler && n.listenAt == nil {
		// A pooler would give the listening session to its other clients.
		n.db.log.Info("behind a pooler, this process finds work by polling alone; " +
			"to be woken at once, give it a direct address in --listen-store or postgres.ListenAt")
		return
	}
	retries := poll.Retries()
	warned := false
	for ctx.Err() == nil {
		listened, err := n.listenOnce(ctx, to)
		if listened {
			retries.Reset()
			warned = false
		} else if !warned && ctx.Err() == nil {
			n.db.log.Warn("cannot listen for notifications; polling meanwhile", zap.Error(explain(err)))
			warned = true
		}
		_ = poll.Sleep(ctx, retries.NextBackOff())
	}
}

// listenOnce serves one connection until that fails. It reports whether the connection has got as far as listening.
func (n *notifier) listenOnce(ctx context.Context, to storage.Listener) (listened bool, _ error) {
	conn, err := n.connect(ctx)
	if err != nil {
		return false, err
	}
	defer closeConnection(conn)
	if n.signs != nil {
		release := n.signs.holdOn(ctx, conn)
		defer release()
	}
	if err := execWithin(ctx, conn, n.db.schema.in("LISTEN $hub")); err != nil {
		return false, err
	}
	to.SetConnected(true)
	defer to.SetConnected(false)
	for {
		if err := n.hearOrPing(ctx, conn, to); err != nil {
			return true, err
		}
	}
}

// connect returns a connection that belongs to no pool.
func (n *notifier) connect(ctx context.Context) (*pgx.Conn, error) {
	if n.listenAt != nil {
		return pgx.ConnectConfig(ctx, n.listenAt)
	}
	conn, err := n.db.acquire(ctx, reading.onReserved())
	if err != nil {
		return nil, err
	}
	return conn.Hijack(), nil
}

func (n *notifier) hearOrPing(ctx context.Context, conn *pgx.Conn, to storage.Listener) error {
	quiet, cancel := context.WithTimeout(ctx, listenerPing)
	defer cancel()
	notification, err := conn.WaitForNotification(quiet)
	switch {
	case err == nil:
		n.deliver(notification.Payload, to)
		return nil
	case quiet.Err() != nil && ctx.Err() == nil:
		return execWithin(ctx, conn, "-- ping")
	default:
		return err
	}
}

func execWithin(ctx context.Context, conn *pgx.Conn, sql string) error {
	ctx, cancel := context.WithTimeout(ctx, listenerPing)
	defer cancel()
	_, err := conn.Exec(ctx, sql)
	return err
}

func closeConnection(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), finishGrace)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed either way.
}
