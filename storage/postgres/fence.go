package postgres

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// fences keeps the fence in the table hub, which every transaction reads first.
type fences struct{ *db }

func (d fences) Read(ctx context.Context) (storage.Fence, error) {
	texts, err := collect[string](ctx, d, reading, query("SELECT fence FROM $hub.hub"), oneColumn)
	if err != nil {
		return storage.Fence{}, err
	}
	return storage.ParseFence(texts[0])
}

// Swap locks the table, and so waits for every transaction that has read the old fence, those of callers too.
func (d fences) Swap(ctx context.Context, old, next storage.Fence) error {
	swapped := false
	swap := query("UPDATE $hub.hub SET fence = $1::text WHERE fence = $2::text RETURNING 1", next.Text(), old.Text())
	swap.read = func(r rows) error {
		swapped = r.Next()
		return nil
	}
	err := d.run(ctx, writing, statement{sql: "LOCK TABLE $hub.hub IN ACCESS EXCLUSIVE MODE"}, swap)
	if err == nil && !swapped {
		return tracking.ErrConflict
	}
	return err
}

// fenceSQL returns a fence as an expression. It is in hexadecimal, since a location can hold any text.
func fenceSQL(fence storage.Fence) string {
	if fence.State == "" {
		return "''"
	}
	return fmt.Sprintf("convert_from(decode('%x', 'hex'), 'UTF8')", fence.Text())
}
