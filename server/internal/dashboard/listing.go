package dashboard

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// A store without transactions lists by ID, and finds what a filter selects by reading every row. So an open page
// reads only a sample of such a store, with no filter, and filters and sorts the sample itself. If the sample cannot
// answer a filter, the store is searched. A person must ask for each search, so its page is not refreshed.

const (
	rowsPerPage = 50
	// maxBatchReads ends a batch whatever it has found.
	maxBatchReads = 4
	// A sample has fewer than maxSampleRows if they would pass maxSampleBytes. The store sends rows with payloads.
	maxSampleRows  = 1000
	maxSampleBytes = 8 << 20
)

// batch is some instances, without their payloads.
type batch struct {
	rows []tracking.Instance
	// next is the token of the instances after them, or "" if there are none.
	next string
}

func (r *hubReads) readBatch(ctx context.Context, q tracking.Query, token string, maxRows int) (batch, error) {
	read := func(token string, wanted int) ([]tracking.Instance, string, error) {
		page, err := r.hub.ListPage(ctx, q, &taskhub.ListOptions{Token: token, PageSize: wanted, OmitPayloads: true})
		return page.Instances, page.Next, err
	}
	rows, next, err := fillPage(token, maxRows, maxBatchReads, read)
	return batch{rows: rows, next: next}, err
}

// readSampleSize returns how many rows a sample may have, going by the size of the first few.
func (r *hubReads) readSampleSize(ctx context.Context) (int, error) {
	token := ""
	rowBytes := 1 // This becomes the mean size of a row, and is never zero.
	for range maxBatchReads {
		page, err := r.store.Instances().Rows(ctx, tracking.Query{}, token, rowsPerPage)
		if err != nil {
			return 0, err
		}
		for _, row := range page.Rows {
			rowBytes += limit.StatusSize(row.Instance) / len(page.Rows)
		}
		if len(page.Rows) > 0 || page.Next == "" {
			break
		}
		token = page.Next
	}
	return min(max(maxSampleBytes/rowBytes, rowsPerPage), maxSampleRows), nil
}

// readSample returns a batch of the sample's size, with the newest instance first.
func (r *hubReads) readSample(ctx context.Context, q tracking.Query, token string) (batch, error) {
	maxRows, err := r.sampleSize.get(ctx)
	if err != nil {
		return batch{}, err
	}
	b, err := r.readBatch(ctx, q, token, maxRows)
	slices.SortStableFunc(b.rows, func(x, y tracking.Instance) int { return y.CreatedAt.Compare(x.CreatedAt) })
	return b, err
}

func (b batch) counts() storage.StatusCounts {
	c := storage.StatusCounts{ByStatus: map[history.Status]int{}}
	for _, in := range b.rows {
		c.ByStatus[in.Status]++
		if in.Stalled != "" {
			c.Stalled++
		}
	}
	return c
}

// listing is one page of instances.
type listing struct {
	Rows []tracking.Instance
	// next is the token of the next page, or "" on the last.
	next string
	// Among, unless zero, says that the store has more instances, and that the order holds only among this many.
	Among int
	// Searched says that a refresh would make the store search again.
	Searched bool
}

// list returns a page of the instances that a filter selects. The query is made from the filter, and the token is
// that of an earlier listing.
func (r *hubReads) list(ctx context.Context, f filter, q tracking.Query, token string) (listing, error) {
	if r.isSampled() {
		return r.listFromSample(ctx, f, q, token)
	}
	if q.Cause != "" {
		// Few of the rows that the store gives may have the cause, so many more than a page are read.
		offset, batchToken := parseOffsetToken(token)
		b, err := r.readBatch(ctx, q, batchToken, maxSampleRows)
		return b.page(offset, batchToken), err
	}
	b, err := r.readBatch(ctx, q, token, rowsPerPage)
	if err != nil || b.next == "" {
		return listing{Rows: b.rows}, err
	}
	// A full page may be the last, and must then have no link to an empty one.
	following, err := r.readBatch(ctx, q, b.next, 1)
	if len(following.rows) == 0 {
		b.next = following.next
	}
	return listing{Rows: b.rows, next: b.next}, err
}

func (r *hubReads) listFromSample(ctx context.Context, f filter, q tracking.Query, token string) (listing, error) {
	offset, batchToken := parseOffsetToken(token)
	b, err := r.sample.get(ctx)
	if err != nil {
		return listing{}, err
	}
	isBeyondSample := batchToken != "" || (f.Given() && b.next != "")
	// The sample holds no entity, and an entity may be what is stalled.
	maySelectEntities := q.WithoutCause().Stalled || ids.IsEntity(q.IDPrefix)
	needsSearch := isBeyondSample || maySelectEntities
	if needsSearch {
		b, err = r.readSample(ctx, q, batchToken)
	}

	b.rows = slices.DeleteFunc(slices.Clone(b.rows), func(in tracking.Instance) bool { return !q.Matches(in) })
	l := b.page(offset, batchToken)
	l.Searched = needsSearch
	if batchToken != "" || b.next != "" {
		l.Among = len(b.rows)
	}
	return l, err
}

// parseOffsetToken reads a token of the form "offset.token": an offset within a batch, and the store's token of that.
func parseOffsetToken(token string) (offset int, batchToken string) {
	offsetText, batchToken, _ := strings.Cut(token, ".")
	number, _ := strconv.ParseUint(offsetText, 10, 16) // Text that is no number stands for the start.
	return int(number), batchToken
}

// page returns the rows from an offset on, in the batch that was read with batchToken.
func (b batch) page(offset int, batchToken string) (l listing) {
	from := min(offset, len(b.rows))
	to := min(from+rowsPerPage, len(b.rows))
	l.Rows = b.rows[from:to]
	switch {
	case to < len(b.rows):
		l.next = strconv.Itoa(to) + "." + batchToken
	case b.next != "":
		l.next = "0." + b.next
	}
	return l
}
