package tasktest

import (
	"context"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// Answer is the outcome of a request. Its fields are set by the time that [Run] returns.
type Answer[Out any] struct {
	// Value and Err are what [taskhub.Ask] has returned.
	Value Out
	Err   error
	// After is how long after the start that was.
	After time.Duration
}

// Ask has a request sent to the instance, so long after its start. Later actions do not wait for its reply.
func Ask[In, Out any](k *Kit, after time.Duration, r task.Request[In, Out], in In) *Answer[Out] {
	answer := &Answer[Out]{Err: fmt.Errorf("%w before the request was due", taskhub.ErrFinished)}
	k.At(after, func(ctx context.Context, hub *taskhub.Hub, id string) error {
		go func() {
			// The context ends with the instance, whose last episode may hold the reply.
			answer.Value, answer.Err = taskhub.Ask(context.WithoutCancel(ctx), hub, id, r, in, nil)
			answer.After = time.Since(k.began)
		}()
		return nil
	})
	return answer
}

// Items returns all the items of one of the instance's streams after the run, resets included.
func Items[T any](k *Kit, s task.Stream[T]) (items []taskhub.Item[T]) {
	k.t.Helper()
	for _, stored := range k.streams[string(s)] {
		item := taskhub.Item[T]{Offset: stored.Offset, Writer: stored.Writer, Reset: stored.Reset}
		if !stored.Reset {
			item.Value = decode[T](k, "the item", stored.Value)
		}
		items = append(items, item)
	}
	return items
}

// Values returns the values of a stream that count after the run: those that no reset has taken back.
func Values[T any](k *Kit, s task.Stream[T]) (values []T) {
	k.t.Helper()
	items := Items(k, s)
	lastReset := map[string]int64{}
	for _, item := range items {
		if item.Reset {
			lastReset[item.Writer] = item.Offset
		}
	}
	for _, item := range items {
		if !item.Reset && item.Offset >= lastReset[item.Writer] {
			values = append(values, item.Value)
		}
	}
	return values
}

func (k *Kit) collectStreams(ctx context.Context, hub *taskhub.Hub) error {
	streams, err := hub.Streams(ctx, k.Start.ID, nil)
	if err != nil {
		return err
	}
	for _, s := range streams {
		name := task.Stream[history.Payload](s.Name)
		for item, err := range taskhub.Read(ctx, hub, k.Start.ID, name, &taskhub.ReadOptions{NoWait: true}) {
			if err != nil {
				return err
			}
			lazy.Put(&k.streams, s.Name, append(k.streams[s.Name], item))
		}
	}
	return nil
}
