package storage

import (
	"context"
	"iter"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// ListRows yields the status rows that match a query, and stops after an error.
func ListRows(ctx context.Context, rows tracking.Store, q tracking.Query) iter.Seq2[tracking.Row, error] {
	return allPages(func(token string) ([]tracking.Row, string, error) {
		page, err := rows.Rows(ctx, q, token, limit.PageSize)
		return page.Rows, page.Next, err
	})
}

// allPages yields the items of each page in turn, and stops after an error. The first page has the empty token.
func allPages[T any](read func(token string) (items []T, next string, _ error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		token := ""
		for {
			items, next, err := read(token)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if next == "" {
				return
			}
			token = next
		}
	}
}
