package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

const (
	// oldestVersion is in the form of server_version_num.
	oldestVersion = 15_00_00

	defaultConnections = 8
	// reservedConnections lets one renewal of leases and one of locks run at a time.
	reservedConnections = 2

	connectTimeout = 5 * time.Second
	pingTimeout    = 2 * time.Second
)

// connected is a pool that has reached its server.
type connected struct {
	pool *pgxpool.Pool
	// lent says that the pool is the caller's.
	lent   bool
	server serverInfo
}

// serverInfo is what a first connection has found out.
type serverInfo struct {
	// behindPooler says that one connection may reach different sessions of the server, as through PgBouncer.
	behindPooler bool
	fsync        bool
	time         clockReading
}

func (c connected) close() {
	if !c.lent {
		c.pool.Close()
	}
}

func (c connected) location() string { return locationOf(c.pool.Config().ConnConfig) }

// connectTo makes a pool of the hub's own.
func connectTo(ctx context.Context, url string) (connected, error) {
	config, err := parseURL(url)
	if err != nil {
		return connected{}, err
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	applyDefaults(config)
	c, err := newPool(ctx, config)
	if err != nil || !c.server.behindPooler || strings.Contains(url, "default_query_exec_mode") {
		return c, err
	}

	// Only some poolers keep prepared statements, and a client cannot ask which.
	c.close()
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	return newPool(ctx, config)
}

func newPool(ctx context.Context, config *pgxpool.Config) (connected, error) {
	pool, err := pgxpool.NewWithConfig(ctx, config.Copy())
	if err != nil {
		return connected{}, err
	}
	server, err := inspectServer(ctx, pool)
	if err != nil {
		pool.Close()
		return connected{}, err
	}
	return connected{pool: pool, server: server}, nil
}

func borrow(ctx context.Context, pool *pgxpool.Pool) (connected, error) {
	if pool == nil {
		return connected{}, limit.Refuse("the pool is nil; make one with pgxpool.New, or use postgres.URL")
	}
	c := connected{pool: pool, lent: true}
	if c.mayStayOnStandby() {
		return connected{}, limit.Refuse("the pool names several servers, and after a failover could stay on a " +
			"standby; add target_session_attrs=read-write to its URL")
	}
	var err error
	c.server, err = inspectServer(ctx, pool)
	return c, err
}

// mayStayOnStandby reports whether a pool names several servers, and takes whichever answers first.
func (c connected) mayStayOnStandby() bool {
	config := c.pool.Config().ConnConfig
	isOther := func(f *pgconn.FallbackConfig) bool { return f.Host != config.Host || f.Port != config.Port }
	return config.ValidateConnect == nil && slices.ContainsFunc(config.Fallbacks, isOther)
}

// applyDefaults fills in what the user has left unset, and what a hub needs in order to outlast a failover.
func applyDefaults(config *pgxpool.Config) {
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
	c := config.ConnConfig
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, connectTimeout)
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "taskhub")
	if c.ValidateConnect == nil {
		c.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
}

// newReservedPool returns a small pool with the settings of another. It connects only once it is used.
func newReservedPool(like *pgxpool.Pool) (*pgxpool.Pool, error) {
	config := like.Config()
	config.MaxConns = reservedConnections
	config.MinConns = 0
	config.MinIdleConns = 0
	config.ConnConfig.OnNotification = nil // The listener takes its connection from here.
	applyDefaults(config)
	return pgxpool.NewWithConfig(context.Background(), config)
}

func inspectServer(ctx context.Context, pool *pgxpool.Pool) (serverInfo, error) {
	info, err := readServerInfo(ctx, pool)
	if err != nil {
		return serverInfo{}, fmt.Errorf("%s: %w", locationOf(pool.Config().ConnConfig), explain(err))
	}
	return info, nil
}

func readServerInfo(ctx context.Context, pool *pgxpool.Pool) (serverInfo, error) {
	const sql = `SELECT current_setting('server_version_num')::int, current_setting('fsync')::bool,
		pg_backend_pid(), clock_timestamp()`
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return serverInfo{}, err
	}
	defer conn.Release()

	info := serverInfo{time: clockReading{asked: time.Now()}}
	var version, process int64
	err = conn.QueryRow(ctx, sql, pgx.QueryExecModeExec).Scan(&version, &info.fsync, &process, &info.time.server)
	if err != nil {
		return serverInfo{}, err
	}
	info.time.answered = time.Now()
	if version < oldestVersion {
		return serverInfo{}, fmt.Errorf("the server runs PostgreSQL %d; use version 15 or later", version/1_00_00)
	}
	// A pooler greets its client with a process ID that it has made up.
	info.behindPooler = process != int64(conn.Conn().PgConn().PID())
	return info, nil
}

// listenerAddress says where a handle listens for notifications.
type listenerAddress struct {
	// config is nil if that is the address of the handle's pool.
	config       *pgx.ConnConfig
	behindPooler bool
}

// checkListenURL connects once, so that a wrong address is an error now, and not a silent loss of speed later.
func (d *db) checkListenURL(ctx context.Context, url string) (listenerAddress, error) {
	c, err := connectTo(ctx, url)
	if err != nil {
		return listenerAddress{}, err
	}
	defer c.close()
	hub, err := d.schema.readHub(ctx, c.pool)
	if err != nil && !errors.Is(explain(err), storage.ErrNoHub) {
		return listenerAddress{}, explain(err)
	}
	if hub.key != d.key {
		const remedy = "give a direct address of the same database"
		return listenerAddress{}, limit.Refuse(c.location() + " does not have the hub; " + remedy)
	}
	if c.server.behindPooler {
		d.log.Warn("the address for notifications is a pooler's, which loses them in transaction mode; " +
			"give a direct address")
	}
	return listenerAddress{config: c.pool.Config().ConnConfig, behindPooler: c.server.behindPooler}, nil
}
