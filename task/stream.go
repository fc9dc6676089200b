package task

import (
	"cmp"
	"context"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/stream"
)

// Stream names a sequence of items that an instance and its activities write, and that clients read as it grows.
// Each instance has its own stream of a name. The case of the name matters.
//
// An item can be up to 64 KiB. Items are no part of the history, and go when the instance is purged.
type Stream[T any] string

// Write adds an item from an activity. Items are sent in batches, so Write seldom waits. All are in the stream before
// the orchestration gets the activity's outcome.
//
// If the activity runs again, after a failure or a crash, the stream gets a reset: an item which tells readers to
// forget what the activity has written so far. The earlier run can add nothing after that.
//
// Write fails if the item cannot be stored, or once the attempt is over.
func (s Stream[T]) Write(ctx context.Context, v T) error {
	if err := s.write(ctx, v); err != nil {
		return fmt.Errorf("write to stream %.60s: %w", s, err)
	}
	return nil
}

func (s Stream[T]) write(ctx context.Context, v T) error {
	value, err := s.encode(v)
	if err != nil {
		return err
	}
	reports := executor.ReportsOf(ctx)
	if reports == nil {
		return NonRetriable(limit.Refuse("the context is not that of an activity; pass the one that it was given"))
	}
	return reports.Write(ctx, string(s), value)
}

// Send adds an item from an orchestration, once the current episode is committed. It is no step: a replay sends nothing
// again, and a call of Send can be added or removed under live instances. It also works after a cancel.
//
// Send fails if the item cannot be stored, or if the code has sent 16 MiB since it last had to wait.
func (s Stream[T]) Send(ctx *Context, v T) error {
	ctx.x.enter()
	value, err := s.encode(v)
	if err == nil {
		err = ctx.x.sendItem(string(s), value.Text())
	}
	if err != nil {
		return fmt.Errorf("send to stream %.60s: %w", s, err)
	}
	return nil
}

func (s Stream[T]) encode(v T) (history.Payload, error) {
	const what = "the item"
	value, err := payload.Encode(what, v)
	sizeErr := limit.CheckSmall(what, len(value.Text()), limit.ItemBytes)
	return value, NonRetriable(cmp.Or(limit.CheckName("its name", string(s)), err, sizeErr))
}

// sendItem counts an item also during a replay, so that the code gets the same error there.
func (x *execution) sendItem(name, value string) error {
	x.newItemBytes += stream.SizeOf(value)
	if x.newItemBytes > limit.EpisodeItemBytes {
		return NonRetriable(limit.Refuse(fmt.Sprintf(
			"the orchestration has sent over %d MiB without a wait; write so much from an activity",
			limit.EpisodeItemBytes>>20)))
	}
	if !x.isReplay && !x.closed {
		x.newItems.Add(name, value)
	}
	return nil
}
