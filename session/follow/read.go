package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/stream"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/tracking"
)

// Query says which items of a stream a client wants.
type Query struct {
	InstanceID, Stream string
	// From is the offset of the first item.
	From int64
	// Incarnation is the run whose stream is wanted. Without one, it is the run that has the ID when the read begins.
	Incarnation string
	// NoWait ends the read with the items that are there when it begins.
	NoWait bool
}

// Read yields the items of a stream until its instance has finished. It stops after an error.
func (fs *Followers) Read(ctx context.Context, q Query) iter.Seq2[stream.Item, error] {
	return func(yield func(stream.Item, error) bool) {
		r := reader{follower: fs.follow(q.InstanceID), query: q, offset: q.From, yield: yield}
		defer r.close()
		if err := r.run(ctx); err != nil && !errors.Is(err, errStopped) {
			yield(stream.Item{}, err)
		}
	}
}

// errStopped says that the client wants no more items.
var errStopped = errors.New("stopped")

// reader reads one stream for one client. It holds one page at most.
type reader struct {
	*follower
	query Query
	yield func(stream.Item, error) bool
	// offset is that of the next item, which is on no page before this one.
	offset int64
	page   int
}

func (r *reader) run(ctx context.Context) error {
	for {
		head, err := r.head(ctx)
		if err != nil {
			return err
		}
		if !head.Exists() {
			return outcome.ErrNoInstance
		}
		current := head.Instance().Incarnation
		r.query.Incarnation = cmp.Or(r.query.Incarnation, current)
		mayGrow := head.IsLive() && r.query.Incarnation == current

		err = r.catchUp(ctx, head)
		switch {
		case errors.Is(err, tracking.ErrConflict):
			r.readAgain()
		case err != nil || r.query.NoWait || !mayGrow:
			return err
		default:
			if err := r.wait(ctx); err != nil {
				return err
			}
		}
	}
}

// catchUp yields the items that a head knows of.
func (r *reader) catchUp(ctx context.Context, head *commit.Loaded) error {
	log, err := withRetries(ctx, func() (stream.Log, error) {
		return r.store.Log(ctx, head, r.query.Incarnation, r.query.Stream)
	})
	if err != nil {
		return err
	}
	for r.offset < log.Length {
		items, err := r.nextItems(ctx, head, log)
		if err != nil {
			return err
		}
		for _, item := range items[r.offset-items[0].Offset:] {
			if !r.yield(item, nil) {
				return errStopped
			}
			r.offset++
		}
	}
	return nil
}

// nextItems returns the items of the page, or of the tail, that holds the next item.
func (r *reader) nextItems(ctx context.Context, head *commit.Loaded, log stream.Log) ([]stream.Item, error) {
	if r.offset >= log.Tail.Offset {
		r.page = log.NextPage
		return log.Tail.Items(), nil
	}
	// The first guess is right unless the reader has just begun in mid-stream. Only then does it search by halves.
	low, high := max(r.page, log.FirstPage), log.NextPage-1
	for guess := low; low <= high; guess = (low + high) / 2 {
		page, err := withRetries(ctx, func() (stream.Page, error) {
			return r.store.Page(ctx, head, r.query.Incarnation, r.query.Stream, guess)
		})
		if err != nil {
			return nil, err
		}
		items := page.Items()
		switch {
		case r.offset < page.Offset && guess == log.FirstPage:
			return nil, &tracking.TrimmedError{Oldest: page.Offset}
		case r.offset < page.Offset:
			high = guess - 1
		case r.offset >= page.Offset+int64(len(items)):
			low = guess + 1
		default:
			r.page = guess + 1
			return items, nil
		}
	}
	return nil, fmt.Errorf("no page holds item %d: %w", r.offset, tracking.ErrCorrupt)
}
