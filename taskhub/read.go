package taskhub

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/stream"
	"github.com/taskhub-go/durable/session/follow"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// Item is one entry of a stream.
type Item[T any] struct {
	// Offset counts the items of the stream from 0, with no gaps.
	Offset int64
	Value  T
	// Writer is the idempotency key of the activity that has written the item, and is empty for the orchestration.
	Writer string
	// Reset says that the writer has begun again, so that its earlier items no longer count. Such an item has no value.
	Reset bool
}

// ReadOptions configures [Read].
type ReadOptions struct {
	// From is the offset of the first item. To resume, give one more than the offset of the last item that you have.
	From int64
	// NoWait ends the read with the items that are there now.
	NoWait bool
	// Expect names the run whose stream to read, since each counts its offsets from 0. That can be one which has been
	// replaced: its streams stay until a day after their items were written, at the least.
	Expect Expected

	_ growing
}

// Read yields the items of an instance's stream, and waits for more until the instance has finished. How that has ended
// is in its status. A stream that nothing has written to is empty.
//
// Read stops after an error, which is [ErrNotFound] if there is no such instance, or if the run is purged, or is
// replaced and has left no streams. A reader may be as slow as it likes, but gets a [*tracking.TrimmedError] if the
// stream drops what it needs.
func Read[T any](
	ctx context.Context, h *Hub, id string, s task.Stream[T], options *ReadOptions,
) iter.Seq2[Item[T], error] {
	o := orZero(options)
	query := follow.Query{InstanceID: id, Stream: string(s), From: o.From, NoWait: o.NoWait}
	query.Incarnation = o.Expect.Incarnation
	return func(yield func(Item[T], error) bool) {
		fail := func(err error) { yield(Item[T]{}, fmt.Errorf("read stream %.60q of %.60q: %w", s, id, err)) }
		if err := cmp.Or(o.check(string(s)), h.checkFollowable(id, o.Expect)); err != nil {
			fail(err)
			return
		}
		if !o.NoWait {
			h.notices.listen()
		}
		for stored, err := range h.followers.Read(ctx, query) {
			var item Item[T]
			if err == nil {
				item, err = decodeItem[T](stored)
			}
			if err != nil {
				fail(err)
				return
			}
			if !yield(item, nil) {
				return
			}
		}
	}
}

func (o ReadOptions) check(name string) error {
	if o.From < 0 {
		return limit.Refuse(fmt.Sprintf("the offset is %d; give 0 or more", o.From))
	}
	return limit.CheckName("stream name", name)
}

func decodeItem[T any](stored stream.Item) (item Item[T], err error) {
	item = Item[T]{Offset: stored.Offset, Writer: stored.Writer, Reset: stored.Reset}
	if stored.Reset {
		return item, nil
	}
	item.Value, err = payload.Decode[T]("its value", history.TextPayload(stored.Value))
	if err != nil {
		return item, fmt.Errorf("item %d: %w", stored.Offset, err)
	}
	return item, nil
}

// StreamsOptions configures [Hub.Streams]. It has no fields yet.
type StreamsOptions struct{ _ growing }

// Streams returns, by name, the streams of an instance that have had items, or [ErrNotFound].
func (h *Hub) Streams(ctx context.Context, id string, _ *StreamsOptions) ([]tracking.Stream, error) {
	streams, err := h.streams(codec.WithPlaceholders(ctx), id)
	if err != nil {
		return nil, fmt.Errorf("streams of %.60q: %w", id, err)
	}
	return streams, nil
}

func (h *Hub) streams(ctx context.Context, id string) (streams []tracking.Stream, _ error) {
	if err := cmp.Or(limit.CheckLookup(id), h.usable()); err != nil {
		return nil, err
	}
	r, err := h.instances.LoadHead(ctx, id)
	if err != nil {
		return nil, err
	}
	if !r.Exists() {
		return nil, outcome.ErrNoInstance
	}
	for _, name := range r.StreamNames() {
		streams = append(streams, tracking.Stream{Name: name, Length: r.Stream(name).Length})
	}
	return streams, nil
}
