package storage

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// Completions lists finished orchestrations in an order that only ever grows at its end.
//
// The times of finishing are no such order, since an instance can commit after another that has a later time. So each
// finished orchestration is given a position by the first reader that sees it. The position is its time of finishing
// in microseconds, or else just after the last position that any reader may have listed. An instance loses its
// position when its time of finishing changes, as in a rewind.
type Completions interface {
	// Update gives a position to each finished orchestration that has none.
	Update(ctx context.Context) (Horizon, error)
	// List returns the first limit completions that q selects, of those whose position is at most last.
	List(ctx context.Context, q CompletionQuery, last int64, limit int) ([]Completion, error)
}

// Horizon says how far the order of completions is settled.
type Horizon struct {
	// Series differs between any two hubs. It is zero until there is a position.
	Series int64
	// Last is the last position that may be listed. Every position that is given later is greater.
	Last int64
}

// Completion is a finished orchestration in the order of a listing. The zero value comes before every other.
type Completion struct {
	Position int64
	ID       string
}

// Compare orders completions by position, and then by ID.
func (c Completion) Compare(other Completion) int {
	return cmp.Or(cmp.Compare(c.Position, other.Position), strings.Compare(c.ID, other.ID))
}

// CompletionQuery selects finished orchestrations.
type CompletionQuery struct {
	// Statuses has at least one status, and only those of finished instances.
	Statuses []history.Status
	// From and To bound the time of finishing, in microseconds since 1970. Both are inclusive.
	From, To int64
	// After leaves out this completion and all that come before it.
	After Completion
}

// Selects reports whether an instance meets the conditions other than After.
func (q CompletionQuery) Selects(in tracking.Instance) bool {
	finished := FinishTime(in)
	return slices.Contains(q.Statuses, in.Status) && q.From <= finished && finished <= q.To
}

// Start returns the point after which a listing by [Completions] begins. No position is below 1, or before the time
// at which its instance has finished.
func (q CompletionQuery) Start() Completion {
	earliest := Completion{Position: max(q.From, 1)}
	return slices.MaxFunc([]Completion{q.After, earliest}, Completion.Compare)
}

// FinishTime returns when an instance has finished, in microseconds since 1970, and at least 1. A row that is damaged,
// or that the Durable Task Framework has written, may lack that time. Its time of creation then stands in.
func FinishTime(in tracking.Instance) int64 {
	return max(cmp.Or(in.FinishedAt, in.CreatedAt).UnixMicro(), 1)
}

// RowTimes is a back end that notes on its own clock when each status row is written, and can filter by that.
type RowTimes interface {
	// RowsWrittenSince yields at least the rows that have one of the statuses and were written at or after a time.
	// Of each it fills in only WrittenAt, and the instance's ID, Status, CreatedAt and FinishedAt. It stops after an
	// error.
	RowsWrittenSince(ctx context.Context, statuses []history.Status, since time.Time) iter.Seq2[tracking.Row, error]
}
