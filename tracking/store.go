// Package tracking is the contract for the store that keeps instances: their
// histories, and the status rows that answer queries.
//
// Every back end brings its own store, so most programs use only [Instance] and
// [Query]. To keep instances somewhere else, implement [Store], run the
// trackingtest suite on it, and name it in the hub's options.
//
// A store knows no orchestration rule. It keeps two things for each instance ID
// and guards each with a revision: a [Record], which is the truth, and a [Row],
// a copy that the hub brings up to date afterwards. No call has to change both,
// and a process may die between any two calls.
package tracking

import (
	"context"
	"errors"
	"time"

	"github.com/taskhub-go/durable/history"
)

// The errors that a hub acts on. A store wraps them; any other error is taken
// for a passing fault after which a write may or may not have happened.
var (
	// ErrConflict says that the stored revision is not the one that a write named.
	ErrConflict = errors.New("revision conflict")
	// ErrCorrupt says that stored data cannot be decoded, so that retrying is useless.
	ErrCorrupt = errors.New("stored data is corrupt")
	// ErrBadToken says that a page token did not come from this store.
	ErrBadToken = errors.New("invalid page token")
)

// Store keeps the instances of one hub. Its methods are called concurrently,
// from many processes. A write that has returned must survive a power cut and be
// seen by every later read. IDs compare byte for byte.
//
// Neither side changes a value after passing it to the other.
type Store interface {
	// Head returns the head of a record, or the zero Head if there is none. With ErrCorrupt
	// it should still return the Revision, without which the hub cannot remove the record.
	Head(ctx context.Context, id string) (Head, error)
	// Load returns a whole record as it stood at one moment, or the zero Record.
	Load(ctx context.Context, id string) (Record, error)
	// Commit applies all of a change or none of it, and returns the new revision.
	// It fails with ErrConflict unless c.Head.Revision is the stored revision.
	Commit(ctx context.Context, id string, c Change) (Revision, error)
	// Delete removes a record. It fails with ErrConflict unless v is the stored revision.
	Delete(ctx context.Context, id string, v Revision) error
	// Vacant lists the IDs of the records whose head has the zero Instance, in pages
	// as Rows does. It is seldom called, and may read every head.
	Vacant(ctx context.Context, token string, limit int) (ids []string, next string, err error)

	// Row returns a status row, or the zero Row if there is none.
	Row(ctx context.Context, id string) (Row, error)
	// PutRow inserts or replaces the row of r.Instance.ID, and returns the new
	// revision. It fails with ErrConflict unless r.Revision is the stored revision.
	PutRow(ctx context.Context, r Row) (Revision, error)
	// DeleteRow removes a row. It fails with ErrConflict unless v is the stored revision.
	DeleteRow(ctx context.Context, id string, v Revision) error
	// Rows returns at most limit rows that match q, in an order of the store's
	// choosing, from the start if token is empty. A row that matches throughout
	// a listing appears in it exactly once, whatever else is added or deleted.
	Rows(ctx context.Context, q Query, token string, limit int) (Page, error)
}

// Revision identifies one state of a record or row. The empty revision stands for
// one that does not exist. An ID never has the same revision twice, not even
// after a delete.
type Revision string

// Head is the part of a record that every commit replaces.
//
//json:label stored/head
type Head struct {
	Revision Revision `json:"-"`
	// Instance is zero while an ID is only reserved, and after it is purged.
	Instance Instance `json:"instance,omitzero"`
	// Length is the number of events in the history.
	Length int `json:"length,omitzero"`
	// State is the hub's own book-keeping, to be kept as it is.
	State history.Payload `json:"state,omitzero"`
}

// Record is everything that a store knows of an instance ID, but for its row.
type Record struct {
	Head    Head
	History []history.Event
	// Seen is in no particular order.
	Seen []Seen
}

// Seen remembers that a message has taken effect.
//
//json:label stored/seen
type Seen struct {
	MessageID string    `json:"messageId"`
	Stamp     time.Time `json:"stamp"`
}

// Change is one commit to a record.
type Change struct {
	// Head replaces the stored head. Its Revision is the one to be replaced.
	Head Head
	// Events become the end of the history, which then has Head.Length events:
	// the first [Change.Keep] stay, and any after them are removed.
	Events []history.Event
	// Seen joins the stored set. None of its IDs is there yet.
	Seen []Seen
	// Forget, unless zero, first removes the entries stamped at or before it.
	Forget time.Time
}

// Keep returns the number of stored events that the change leaves in place.
// It is never more than the stored length.
func (c Change) Keep() int { return c.Head.Length - len(c.Events) }

// Row is the copy of an instance's status that queries read.
//
//json:label stored/row
type Row struct {
	Revision Revision `json:"-"`
	Instance Instance `json:"instance,omitzero"`
	// Stub marks a row that has not been checked against its record yet. A listing
	// also gives one, with what is left of it, for a row that cannot be decoded.
	Stub bool `json:"stub,omitzero"`
	// WrittenAt is when the hub wrote the row of a finished instance. An SDK's history export goes by this time. If a
	// store does not keep it, the export goes by FinishedAt, and can miss a row that was written late.
	WrittenAt time.Time `json:"writtenAt,omitzero"`
}

// Page is one part of a listing. It may be short, or empty, before the end.
type Page struct {
	Rows []Row
	// Next is the token of the next page, or "" after the last.
	Next string
	// Again is a token that reads this page again in the same order. Only a store
	// that chooses an order when a listing begins needs to set it.
	Again string
}
