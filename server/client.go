package server

import (
	"context"
	"errors"
	"maps"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has what both protocols do to a hub in the same way.

// A server knows no types, and passes payloads on as they are.
type (
	rawOrchestration = task.Orchestration[history.Payload, history.Payload]
	rawEvent         = task.Event[history.Payload]
	rawOperation     = task.Operation[history.Payload, history.Payload, history.Payload]
	rawEntityID      = task.EntityID[history.Payload]
)

// wait follows an ID to whichever instance has it.
func (s *Server) wait(ctx context.Context, id string, o taskhub.WaitOptions) (tracking.Instance, error) {
	ctx, leave, err := s.enterWait(ctx)
	if err != nil {
		return tracking.Instance{}, err
	}
	defer leave()
	ctx, done := s.untilClosed(ctx)
	defer done()
	for followed := ""; ; {
		in, err := s.hub.Wait(ctx, id, &o)
		if errors.Is(err, taskhub.ErrNotFound) {
			in, err = s.hub.Status(ctx, id, nil)
			if err == nil && in.Incarnation != followed {
				followed = in.Incarnation
				continue
			}
		}
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return in, err
	}
}

// howToPurgeAll ends the refusal of a purge that has no filter.
const howToPurgeAll = "To purge every finished instance, set createdTimeFrom to 1970-01-01T00:00:00Z"

// unknownOutcome words a fault that may have come after a change was stored.
func unknownOutcome(err error) string {
	return "the change may or may not have been made; check before you ask for it again: " + err.Error()
}

// newID makes up the ID of an instance. A request that has a key gets the same ID each time that it is sent with
// that key and subject.
func newID(key string, subject ...string) string {
	if key == "" {
		return ids.NewOrdered()
	}
	return ids.Derive(append(subject, key)...)
}

// restart keeps the version, as the Durable Task Framework does. Key may be empty.
func (s *Server) restart(ctx context.Context, id, as, key string) error {
	in, err := s.hub.Status(ctx, id, &taskhub.StatusOptions{OmitPayloads: true})
	if err != nil {
		return err
	}
	return s.hub.Restart(ctx, id, &taskhub.RestartOptions{ID: as, Key: key, Version: task.Version(in.Version)})
}

// A page goes on being filled for so many reads, while it is below so many bytes.
const fillReads, fillBytes = 16, 512 << 10

// listing asks for one page.
type listing struct {
	query    tracking.Query
	token    string
	size     int // the default if it is not positive
	payloads bool
	// keep, if set, is a further filter.
	keep func(tracking.Instance) bool
}

// page tries to return a full page, since many callers take a short one for the last.
func (s *Server) page(ctx context.Context, l listing) (taskhub.Page, error) {
	size, bytes := min(l.size, limit.PageSize), 0
	page := taskhub.Page{Next: l.token, Damage: map[string]error{}}
	if size <= 0 {
		size = limit.DefaultPageSize
	}
	for range fillReads {
		part, err := s.hub.ListPage(ctx, l.query, &taskhub.ListOptions{Token: page.Next, PageSize: size - len(page.Instances), OmitPayloads: !l.payloads})
		if err != nil {
			return taskhub.Page{}, err
		}
		maps.Copy(page.Damage, part.Damage)
		for _, in := range part.Instances {
			// The filter may need a payload, so it cannot judge a damaged instance.
			if l.keep == nil || l.keep(in) || (l.payloads && part.Damage[in.ID] != nil) {
				page.Instances, bytes = append(page.Instances, in), bytes+limit.Weight(in)
			}
		}
		page.Next = part.Next
		if page.Next == "" || len(page.Instances) >= size || bytes >= fillBytes {
			break
		}
	}
	return page, nil
}
