package postgres

import (
	"context"
	"time"
)

// statement is SQL in which $hub stands for the hub's schema. Every parameter has a cast, so the statement works
// whether or not it is prepared.
//
// The server keeps the plan of a prepared statement. A plan that was made while a table was small could read all of the
// table after it has grown. So each mode but scanning forbids sequential scans, and a join by key is written as
// "key = ANY (ARRAY[wanted.key])", for which a look-up in the index is the only plan left.
type statement struct {
	sql  string
	args []any
	// read, unless nil, takes the rows. It is called again if the transaction is made again.
	read func(rows) error
}

// rows is what the rows of pgx and of database/sql have in common.
type rows interface {
	Next() bool
	Scan(dest ...any) error
}

func query(sql string, args ...any) statement { return statement{sql: sql, args: args} }

// into returns s with a read that leaves a value for each row in all. Columns points at where each column goes.
func into[T any](all *[]T, s statement, columns func(*T) []any) statement {
	s.read = func(r rows) error {
		*all = nil
		for r.Next() {
			var one T
			if err := r.Scan(columns(&one)...); err != nil {
				return err
			}
			*all = append(*all, one)
		}
		return nil
	}
	return s
}

// oneColumn is the columns of a row that is a single value.
func oneColumn[T any](value *T) []any { return []any{value} }

// collect runs a statement in a transaction of its own, and returns a value for each row.
func collect[T any](ctx context.Context, a access, m mode, s statement, columns func(*T) []any) ([]T, error) {
	var all []T
	if err := a.run(ctx, m, into(&all, s, columns)); err != nil {
		return nil, err
	}
	return all, nil
}

// access runs statements: in a transaction of their own if it is a *db, and in the caller's if it is a *joined.
type access interface {
	run(ctx context.Context, m mode, statements ...statement) error
}

// micros returns a duration as statements take it. It rounds up, so that nothing comes due early.
func micros(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }

// fromNow turns the microseconds before it into a time on the server's clock.
const fromNow = ` * interval '1 microsecond' + clock_timestamp()`
