package task

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
)

// Heartbeat fails an attempt of an activity with [ErrTimeout] if it is silent for this long. A [Retry] repeats that.
// The activity breaks its silence by calling [Progress], or by writing to a [Stream].
//
// The attempt ends as after a [Timeout]: its context ends, and a second later it fails even if it has not returned.
type Heartbeat time.Duration

func (h Heartbeat) applyToActivity(c *call) {
	c.step.Heartbeat = time.Duration(h)
	if h <= 0 {
		c.invalid = limit.Refuse(fmt.Sprintf("its heartbeat is %v; give a positive one, or none", c.step.Heartbeat))
	}
}

// Progress reports how far an activity has come, with a value of up to 64 KiB. The instance's status shows the value,
// and a later attempt gets it from [LastProgress]. It does not wait, so it can be called often.
//
// The latest value is stored about once a second, and when the attempt fails or its worker stops. So after a crash the
// stored value may be a little behind.
//
// Progress fails if the value cannot be stored, or once the attempt is over. Outside an activity it stores nothing.
func Progress[T any](ctx context.Context, v T) error {
	const what = "the progress"
	value, err := payload.Encode(what, v)
	err = cmp.Or(err, limit.CheckSmall(what, len(value.Text()), limit.ProgressBytes))
	if err == nil && !json.Valid([]byte(value.Text())) {
		err = limit.Refuse("the progress is not JSON; pass a Go value, or JSON")
	}
	if err != nil {
		return NonRetriable(err)
	}
	if reports := executor.ReportsOf(ctx); reports != nil {
		return reports.SetProgress(value)
	}
	return nil
}

// LastProgress returns the latest value that the activity's call has reported, on any attempt and any worker.
// It reports false if there is none, if the value does not fit T, or if ctx ends before the store has answered.
func LastProgress[T any](ctx context.Context) (v T, ok bool) {
	reports := executor.ReportsOf(ctx)
	if reports == nil {
		return v, false
	}
	stored := reports.LastProgress(ctx)
	if stored.IsZero() {
		return v, false
	}
	v, err := decodeValue[T]("the progress", storedValue{payload: stored, typed: true})
	return v, err == nil
}
