package postgres

import (
	"context"
	"strings"
	"time"
)

// These bound one round trip, so that no call waits for ever on a server that has vanished.
const (
	callTimeout      = 15 * time.Second
	largeCallTimeout = time.Minute
	scanTimeout      = 5 * time.Minute
)

// mode is a kind of transaction.
type mode struct {
	begin string
	// prelude checks the hub, reads the server's clock, and makes the settings of the transaction. They end with it,
	// and so reach neither another client of a pooler nor the owner of a lent pool.
	prelude string
	writes  bool
	timeout time.Duration
	// reserved takes a connection from the reserved pool.
	reserved bool
	// failsIfBlocked has a call fail, and not try again, if another transaction holds a lock that it needs.
	failsIfBlocked bool
}

const (
	readCommitted = "BEGIN ISOLATION LEVEL READ COMMITTED"
	oneSnapshot   = "BEGIN ISOLATION LEVEL REPEATABLE READ"

	// byIndex is explained at the type statement. It turns JIT compilation off too, because a scan that cannot be
	// avoided gets a huge estimated cost.
	byIndex = `set_config('plan_cache_mode', 'force_generic_plan', true), set_config('enable_seqscan', 'off', true),
		set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)`
	// byValues has the planner choose for the values at hand.
	byValues = `set_config('plan_cache_mode', 'force_custom_plan', true), set_config('jit', 'off', true)`

	durableCommit = `CASE current_setting('synchronous_commit')
		WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`
	// shortLocks keeps a write from waiting long with its own locks held. It also has the server end a session whose
	// client has stopped taking its rows, and so free that session's locks.
	shortLocks = `set_config('lock_timeout', '50ms', true), set_config('tcp_user_timeout', '10s', true)`
)

// preludeWith takes the arguments of require_hub. Its second column is there only for its effects.
func preludeWith(settings ...string) string {
	const checkHub = "$hub.require_hub($1::bigint, $2::int, $3::bool)"
	return "SELECT clock_timestamp(), concat(" + checkHub + ", " + strings.Join(settings, ", ") + ")"
}

var (
	reading = mode{begin: readCommitted, prelude: preludeWith(byIndex), timeout: callTimeout}
	loading = mode{begin: oneSnapshot, prelude: reading.prelude, timeout: largeCallTimeout}
	// Use scanning through the function scan, which bounds such reads.
	scanning = mode{begin: readCommitted, prelude: preludeWith(byValues), timeout: scanTimeout}
	writing  = mode{
		begin:   readCommitted,
		prelude: preludeWith(byIndex, durableCommit, shortLocks),
		writes:  true,
		timeout: callTimeout,
	}
)

// large gives a transaction the time to move many megabytes.
func (m mode) large() mode {
	m.timeout = largeCallTimeout
	return m
}

func (m mode) onReserved() mode {
	m.reserved = true
	return m
}

// operation names the mode in metrics.
func (m mode) operation() string {
	if m.writes {
		return "commit"
	}
	return "read"
}

// scan is collect for a statement that may look at many rows.
func scan[T any](ctx context.Context, d *db, s statement, columns func(*T) []any) ([]T, error) {
	if err := d.scanSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.scanSlots.Release(1)
	return collect(ctx, d, scanning, s, columns)
}
