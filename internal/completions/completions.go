// Package completions lists finished orchestrations, oldest first, with bookmarks that stay good. A caller that comes
// back with its last bookmark gets every instance that has finished since, even one that was stored late.
//
// The SQL stores keep that order themselves: see [storage.Completions]. For a hub with status rows, this package
// works the order out from the times at which the rows were written. Nothing here needs a hub's codec.
package completions

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/opaque"
	"github.com/taskhub-go/durable/internal/storage"
)

// Query selects a page of finished orchestrations.
type Query struct {
	// Statuses selects the instances that have any of these. Those of live instances select nothing.
	Statuses []history.Status
	// From and To bound the time of finishing. Both are inclusive, and the zero time is no bound.
	From, To time.Time
	// Bookmark is that of an earlier page. A listing begins with the oldest instance if this is empty, or is not from
	// this hub, as after a move.
	Bookmark string
	Size     int
}

// Page is one part of a listing. It is empty only if there is nothing more for now, and then has no bookmark.
type Page struct {
	IDs      []string
	Bookmark string
}

// Lister serves one hub, and is safe for concurrent use.
type Lister struct {
	hub       *storage.Hub
	leftovers leftovers
}

// NewLister returns the lister of a hub.
func NewLister(hub *storage.Hub) *Lister { return &Lister{hub: hub.AsStored()} }

// List returns the page that q selects.
func (l *Lister) List(ctx context.Context, q Query) (Page, error) {
	selection := q.selection()
	if len(selection.Statuses) == 0 {
		return Page{}, nil
	}
	from := parseBookmark(q.Bookmark)
	if l.hub.HasStatusRows() {
		selection.After = from.inSeries(rowSeries)
		found, err := l.listRows(ctx, selection, q.Size)
		return pageOf(found, rowSeries), err
	}

	horizon, err := l.hub.Completions.Update(ctx)
	if err != nil {
		return Page{}, err
	}
	selection.After = from.inSeries(horizon.Series)
	found, err := l.hub.Completions.List(ctx, selection, horizon.Last, q.Size)
	return pageOf(found, horizon.Series), err
}

// selection returns the conditions of q, without its bookmark.
func (q Query) selection() storage.CompletionQuery {
	selection := storage.CompletionQuery{To: math.MaxInt64}
	for _, status := range q.Statuses {
		if status.Finished() && !slices.Contains(selection.Statuses, status) {
			selection.Statuses = append(selection.Statuses, status)
		}
	}
	if !q.From.IsZero() {
		selection.From = q.From.Add(time.Microsecond - 1).UnixMicro() // This rounds up.
	}
	if !q.To.IsZero() {
		selection.To = q.To.UnixMicro()
	}
	return selection
}

func pageOf(found []storage.Completion, series int64) Page {
	if len(found) == 0 {
		return Page{}
	}
	last := found[len(found)-1]
	page := Page{Bookmark: bookmark{Series: series, Position: last.Position, ID: last.ID}.String()}
	for _, c := range found {
		page.IDs = append(page.IDs, c.ID)
	}
	return page
}

// bookmark is the last completion of a page. Users keep its text for as long as an export lasts.
//
//json:label token/completion
type bookmark struct {
	Series   int64  `json:"s"`
	Position int64  `json:"p"`
	ID       string `json:"i"`
}

const bookmarkPrefix = "finished_"

func (b bookmark) String() string { return opaque.Token(bookmarkPrefix, b) }

// inSeries returns the completion that the bookmark names, or the zero value if the bookmark is of another series.
func (b bookmark) inSeries(series int64) storage.Completion {
	if b.Series != series {
		return storage.Completion{}
	}
	return storage.Completion{Position: b.Position, ID: b.ID}
}

// IsBookmark reports whether text is a bookmark, of this hub or of any other.
func IsBookmark(text string) bool { return parseBookmark(text) != bookmark{} }

// parseBookmark returns the zero value for any other text.
func parseBookmark(text string) bookmark {
	b, _ := opaque.Parse[bookmark](bookmarkPrefix, text)
	return b
}
