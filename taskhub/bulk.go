package taskhub

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// The calls on many instances share this: they go page by page, take their turns in
// one pool, and say where they stopped. None holds a turn while its caller is slow.

// poolSize bounds the instances that a hub's bulk calls work on at once. It is enough to fill a group commit.
const poolSize = 32

// Interrupted is the error of a call on many instances that has stopped before the end.
type Interrupted struct {
	// Token, in the options of the same call with the same query, has it go on from there.
	// It is empty if the call has got nowhere.
	Token string
	Err   error
}

// Error returns the text of the cause.
func (e *Interrupted) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *Interrupted) Unwrap() error { return e.Err }

// place is a point in a listing: a page of the store's, and the last instance of it that is done.
//
//json:label token/resume
type place struct {
	Page  string `json:"p,omitzero"`
	After string `json:"a,omitzero"`
	Query string `json:"q,omitzero"`
}

// digestOf leaves out the times, since a caller may work them out afresh from an age.
func digestOf(q tracking.Query) string {
	conditions := fmt.Sprint(slices.Sorted(slices.Values(q.Statuses)), q.Stalled, q.Tags) + q.Ancestor
	return ids.Derive(q.Name, q.IDPrefix, conditions)[:8]
}

const placePrefix = "resume_"

func (p place) token() string {
	if p.Page == "" && p.After == "" {
		return ""
	}
	text, _ := json.Marshal(p) // text always encodes
	return placePrefix + base64.RawURLEncoding.EncodeToString(text)
}

// placeOf takes any other token for a store's own, which that judges.
func placeOf(token string) (p place) {
	encoded, ours := strings.CutPrefix(token, placePrefix)
	if text, err := base64.RawURLEncoding.DecodeString(encoded); !ours || err != nil || json.Unmarshal(text, &p) != nil {
		return place{Page: token}
	}
	return p
}

// stop returns the error of a call that has got as far as p. A refusal stays as it is.
func (p place) stop(err error) error {
	if errors.Is(err, ErrInvalid) {
		return err
	}
	return &Interrupted{p.token(), err}
}

// leaf is what is left of the page at a place, with the store's token of the next.
type leaf struct {
	at   place
	rows []tracking.Row
	next string
	err  error
}

// read returns the whole page if the last instance that was done has left it, since
// nothing then shows where that was: an instance may come twice, but none is missed.
func (h *Hub) read(ctx context.Context, q tracking.Query, at place, size int) leaf {
	digest := digestOf(q)
	at.Query = cmp.Or(at.Query, digest)
	if at.Query != digest {
		return leaf{err: limit.Refuse("the token is of another query; give the same filters as before, or no token to start again")}
	}
	if err := cmp.Or(checkListing(q, size), h.usable(), ctx.Err()); err != nil {
		return leaf{at: at, err: err}
	}
	page, err := h.store.Instances().Rows(ctx, q, at.Page, cmp.Or(size, limit.DefaultPageSize))
	if errors.Is(err, tracking.ErrBadToken) {
		return leaf{at: at, err: limit.Refuse("the page token is invalid; pass one that the same query returned, or none to start again")}
	} else if err != nil {
		return leaf{at: at, err: fmt.Errorf("list instances: %w", err)}
	}
	at.Page = cmp.Or(page.Again, at.Page)
	done := slices.IndexFunc(page.Rows, func(r tracking.Row) bool { return r.Instance.ID == at.After })
	return leaf{at: at, rows: page.Rows[done+1:], next: page.Next}
}

// leaves yields the pages from a token on, and stops after one that has an error.
// Once its caller has wanted a second page, it reads one page ahead.
func (h *Hub) leaves(ctx context.Context, q tracking.Query, token string, size int) iter.Seq[leaf] {
	return func(yield func(leaf) bool) {
		l := h.read(ctx, q, placeOf(token), size)
		if !yield(l) || l.next == "" {
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		var reading sync.WaitGroup
		defer reading.Wait()
		defer cancel()
		ahead := make(chan leaf, 1)
		fetch := func(token string) { reading.Go(func() { ahead <- h.read(ctx, q, place{Page: token}, size) }) }
		for fetch(l.next); ; {
			l = <-ahead
			if l.next != "" {
				fetch(l.next)
			}
			if !yield(l) || l.next == "" {
				return
			}
		}
	}
}

func (h *Hub) takeTurn(ctx context.Context) error {
	select {
	case h.pool <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tryTurn takes a turn if one is free.
func (h *Hub) tryTurn() bool {
	select {
	case h.pool <- struct{}{}:
		return true
	default:
		return false
	}
}

func (h *Hub) endTurn() { <-h.pool }

// action is done to some rows. It calls done for each instance that is to be counted.
type action[Rows any] func(ctx context.Context, rows Rows, done func(id string)) error

// sweep does something to each page of a query. It calls counted, unless nil, on the
// caller's goroutine, and returns how often, also with an error. An instance that
// cannot be read does not keep it from the others, and is reported at the end.
func (h *Hub) sweep(ctx context.Context, q tracking.Query, token string, counted func(id string), do action[[]tracking.Row]) (count int, _ error) {
	var damage error
	for l := range h.leaves(ctx, q, token, limit.PageSize) {
		err, results := l.err, make(chan string, len(l.rows))
		go func() {
			defer close(results)
			if err == nil {
				err = do(ctx, l.rows, func(id string) { results <- id })
			}
		}()
		for id := range results {
			count++
			if counted != nil {
				counted(id)
			}
		}
		if l.err == nil && errors.Is(err, tracking.ErrCorrupt) {
			damage = cmp.Or(damage, fmt.Errorf("%w; those that can be read are done, and doctor names the rest", err))
		} else if err != nil {
			return count, l.at.stop(err)
		}
	}
	return count, damage
}

// pooled gives each row a turn. After a failure it starts no more, but lets those
// under way finish, so that the count is true.
func (h *Hub) pooled(do action[tracking.Row]) action[[]tracking.Row] {
	return func(ctx context.Context, rows []tracking.Row, done func(string)) (err error) {
		group, healthy := errgroup.WithContext(ctx)
		damage := make([]error, len(rows))
		for i, row := range rows {
			if err = healthy.Err(); err == nil {
				err = h.takeTurn(healthy)
			}
			if err != nil {
				break
			}
			group.Go(func() error {
				var ids []string
				err := do(ctx, row, func(id string) { ids = append(ids, id) })
				h.endTurn()
				for _, id := range ids {
					done(id)
				}
				if errors.Is(err, tracking.ErrCorrupt) {
					damage[i], err = err, nil
				}
				return err
			})
		}
		err = cmp.Or(group.Wait(), err)
		return cmp.Or(err, cmp.Or(damage...))
	}
}

var (
	finished = slices.DeleteFunc(slices.Clone(limit.Statuses), history.Status.Live)
	live     = slices.DeleteFunc(slices.Clone(limit.Statuses), history.Status.Finished)
)

// dryRun counts the instances that match.
func (h *Hub) dryRun(q tracking.Query, also func(tracking.Instance) bool) action[[]tracking.Row] {
	return func(ctx context.Context, rows []tracking.Row, done func(string)) error {
		for _, row := range rows {
			e, err := h.fromRow(ctx, row, ExportOptions{OmitPayloads: true})
			if err != nil {
				return err
			} else if in := e.Instance; in.Status != "" && q.Matches(in) && (also == nil || also(in)) {
				done(in.ID)
			}
		}
		return nil
	}
}
