package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"sync"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/opaque"
	"github.com/taskhub-go/durable/tracking"
)

// The calls on many instances read the store page by page, and can say where they have stopped.

// Interrupted is the error of a call on many instances that has stopped before the end.
type Interrupted struct {
	// Token, in the options of the same call with the same query, has the call go on from where it has stopped.
	// It is empty if the call has got nowhere.
	Token string
	Err   error
}

// Error returns the text of the cause.
func (e *Interrupted) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *Interrupted) Unwrap() error { return e.Err }

// position is a point in a listing. Its JSON form is in the tokens that users hold.
//
//json:label token/resume
type position struct {
	// Page is the store's token of a page, and After is the last instance of that page that is done.
	Page  string `json:"p,omitzero"`
	After string `json:"a,omitzero"`
	// Query is the digest of the listing's query.
	Query string `json:"q,omitzero"`
}

const positionPrefix = "resume_"

func (p position) token() string {
	if p.Page == "" && p.After == "" {
		return ""
	}
	return opaque.Token(positionPrefix, p)
}

// parsePosition takes a token that is no position for the store's own token of a page, which the store then checks.
func parsePosition(token string) position {
	p, isPosition := opaque.Parse[position](positionPrefix, token)
	if !isPosition {
		return position{Page: token}
	}
	return p
}

// interrupt returns the error of a call that has got as far as p. A refusal stays as it is.
func (p position) interrupt(err error) error {
	if errors.Is(err, ErrInvalid) {
		return err
	}
	return &Interrupted{Token: p.token(), Err: err}
}

// digestOf leaves out the times of a query, since a caller may work them out afresh from an age.
func digestOf(q tracking.Query) string {
	conditions := fmt.Sprint(slices.Sorted(slices.Values(q.Statuses)), q.Stalled, q.Tags) + q.Ancestor + q.Cause
	return ids.Derive(q.Name, q.IDPrefix, conditions)[:8]
}

// rowPage holds the rows of a page that come after a position, or the error in reading them.
type rowPage struct {
	at   position
	rows []tracking.Row
	// next is the store's token of the next page, or "" after the last.
	next string
	err  error
}

var (
	errOtherQuery = limit.Refuse(
		"the token is of another query; give the same filters as before, or no token to start again")
	errBadToken = limit.Refuse(
		"the page token is invalid; pass one that the same query returned, or none to start again")
)

// readPage returns the whole page if the last instance that was done has left it, since nothing then shows where that
// instance was. So an instance may come twice, but none is missed.
func (h *Hub) readPage(ctx context.Context, q tracking.Query, at position, size int) rowPage {
	digest := digestOf(q)
	if at.Query != "" && at.Query != digest {
		return rowPage{err: errOtherQuery}
	}
	at.Query = digest
	if err := cmp.Or(checkListing(q, size), h.usable(), ctx.Err()); err != nil {
		return rowPage{at: at, err: err}
	}
	size = cmp.Or(size, limit.DefaultPageSize)
	// A row whose key is missing must hide no other. No caller writes a row's payloads back.
	page, err := h.store.Instances().Rows(codec.WithPlaceholders(ctx), q.WithoutCause(), at.Page, size)
	if errors.Is(err, tracking.ErrBadToken) {
		return rowPage{at: at, err: errBadToken}
	}
	if err != nil {
		return rowPage{at: at, err: fmt.Errorf("list instances: %w", err)}
	}
	at.Page = cmp.Or(page.Again, at.Page)
	lastDone := slices.IndexFunc(page.Rows, func(r tracking.Row) bool { return r.Instance.ID == at.After })
	return rowPage{at: at, rows: withCause(page.Rows[lastDone+1:], q), next: page.Next}
}

// withCause drops the rows that lack the cause of q, if that has one. A live stub stays, since only its record can
// tell, and whoever acts on a live instance reads that.
func withCause(rows []tracking.Row, q tracking.Query) []tracking.Row {
	if q.Cause == "" {
		return rows
	}
	return slices.DeleteFunc(slices.Clone(rows), func(r tracking.Row) bool {
		isLiveStub := r.Stub && r.Instance.Status.Live()
		return !isLiveStub && !q.Matches(r.Instance)
	})
}

// pages yields the pages from a token on, and stops after one that has an error. Once its caller has wanted a second
// page, it reads one page ahead.
func (h *Hub) pages(ctx context.Context, q tracking.Query, token string, size int) iter.Seq[rowPage] {
	return func(yield func(rowPage) bool) {
		page := h.readPage(ctx, q, parsePosition(token), size)
		if !yield(page) || page.next == "" {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		var reading sync.WaitGroup
		defer reading.Wait()
		defer cancel()
		ahead := make(chan rowPage, 1)
		readAhead := func(token string) {
			reading.Go(func() { ahead <- h.readPage(ctx, q, position{Page: token}, size) })
		}

		readAhead(page.next)
		for page.next != "" {
			page = <-ahead
			if page.next != "" {
				readAhead(page.next)
			}
			if !yield(page) {
				return
			}
		}
	}
}

var causeID = regexp.MustCompile(`^(failed|stalled)-[0-9a-f]{12}$`)

func checkListing(q tracking.Query, pageSize int) error {
	var p problems
	for _, status := range q.Statuses {
		known, err := limit.ParseStatus(string(status))
		p.add(err)
		p.addIf(err == nil && known != status, fmt.Sprintf("status %q is spelt %s", status, known))
	}
	if q.IDPrefix != "" {
		p.add(limit.CheckName("ID prefix", q.IDPrefix))
	}
	p.addIf(q.Cause != "" && !causeID.MatchString(q.Cause),
		fmt.Sprintf("%.40q is not the ID of a cause; list the causes, and copy an ID from there", q.Cause))
	isReversed := !q.Since.IsZero() && !q.Until.IsZero() && q.Until.Before(q.Since)
	p.addIf(isReversed, "the time range ends before it begins; swap its ends")
	p.addIf(pageSize < 0 || pageSize > limit.PageSize,
		fmt.Sprintf("the page size is %d; use 1 to %d", pageSize, limit.PageSize))
	return errors.Join(p...)
}
