package bulk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/opaque"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// runsPerBatch is how many runs a pass changes before its token moves on.
const runsPerBatch = 100

// ErrIncomplete says that a pass has got to its end, but that some instances were refused.
var ErrIncomplete = errors.New("the change is incomplete")

// Pass configures [Change.ApplyToAll]. Its functions are called one at a time.
type Pass struct {
	// DryRun only counts the instances that the change takes.
	DryRun bool
	// Token goes on after a [taskhub.Interrupted] pass with the same verb and query.
	Token string
	// Confirmed, unless nil, has the IDs of the only instances that may be changed, as a dry run has given them.
	Confirmed map[string]bool
	// OnChanged is called for each instance that is counted. NewID is empty unless a restart has made one.
	OnChanged func(id, newID string)
	// OnRefused may be nil in a dry run.
	OnRefused func(Refusal)
}

// ApplyToAll changes the instances that match q, page by page in constant memory. It returns how many it has changed,
// also with an error. A refusal stops no other instance, and the pass then ends with [ErrIncomplete].
func (c Change) ApplyToAll(ctx context.Context, hub *taskhub.Hub, q tracking.Query, p Pass) (int, error) {
	onChanged := func(id string) { p.OnChanged(id, "") }
	switch c.Verb {
	case Terminate:
		o := taskhub.TerminateAllOptions{
			DryRun:        p.DryRun,
			Recursive:     c.Recursive,
			Token:         p.Token,
			OnTerminated:  onChanged,
			OnLeftRunning: c.OnLeftRunning,
		}
		*inside.Of(&o) = p.Confirmed
		return hub.TerminateAll(ctx, q, c.Reason, &o)
	case Purge:
		o := taskhub.PurgeAllOptions{DryRun: p.DryRun, Recursive: c.Recursive, Token: p.Token, OnPurged: onChanged}
		*inside.Of(&o) = p.Confirmed
		return hub.PurgeAll(ctx, q, &o)
	}
	q, err := c.Verb.Narrow(q)
	if err != nil {
		return 0, err
	}
	at, err := parsePosition(p.Token, (*inside.Of(hub)).Hub.Now())
	if err != nil {
		return 0, err
	}
	r := &runningPass{Change: c, Pass: p, hub: hub, query: q, at: at}
	err = r.run(ctx)
	return r.changed, r.explain(err)
}

// position is how far a pass has got. Its JSON form is in the tokens that users hold.
//
//json:label token/bulk-change
type position struct {
	// Listing is the token of the listing, after the last batch that is done.
	Listing string `json:"l,omitzero"`
	// Began is when the first pass began, by the hub's clock.
	Began time.Time `json:"b"`
}

const positionPrefix = "change_"

func parsePosition(token string, now time.Time) (position, error) {
	if token == "" {
		return position{Began: now}, nil
	}
	at, isPosition := opaque.Parse[position](positionPrefix, token)
	if !isPosition {
		return position{}, limit.Refuse("the token is not of this kind of change; give its own, or none to start again")
	}
	return at, nil
}

// runningPass is one call of ApplyToAll.
type runningPass struct {
	Change
	Pass
	hub   *taskhub.Hub
	query tracking.Query

	at               position
	changed, refused int
	firstRefusal     Refusal
}

func (r *runningPass) run(ctx context.Context) error {
	var batch []Run
	listing := r.hub.Export(ctx, r.query, &taskhub.ExportOptions{OmitPayloads: true, Token: r.at.Listing})
	for e, err := range listing {
		if err != nil {
			return err
		}
		// An instance that has ended during the pass may be one that the pass has already rewound or restarted.
		// The time of its end is by a worker's clock, which may be behind, so the time of its creation counts too.
		hasJustEnded := e.Instance.FinishedAt.After(r.at.Began)
		isNew := r.Verb == Restart && e.Instance.CreatedAt.After(r.at.Began)
		isUnconfirmed := r.Confirmed != nil && !r.Confirmed[e.Instance.ID]
		if hasJustEnded || isNew || isUnconfirmed {
			continue
		}
		objection, err := r.judgeMatch(ctx, r.hub, e.Instance, r.query)
		if err != nil {
			return err
		}
		if objection == "" {
			batch = append(batch, RunOf(e.Instance))
		}
		if len(batch) == runsPerBatch {
			if err := r.applyBatch(ctx, batch); err != nil {
				return err
			}
			batch = nil
			r.at.Listing = e.Token()
		}
	}
	return r.applyBatch(ctx, batch)
}

func (r *runningPass) applyBatch(ctx context.Context, batch []Run) error {
	if r.DryRun {
		wasRestarted, err := r.findRestarted(ctx, r.hub, batch)
		if err != nil {
			return err
		}
		for i, run := range batch {
			if !wasRestarted[i] {
				r.count(run)
			}
		}
		return nil
	}
	outcomes, err := r.Apply(ctx, r.hub, batch, r.query)
	for _, o := range outcomes {
		switch o.State {
		case Changed:
			r.count(o.Run)
		case Refused:
			r.noteRefusal(Refusal{o.ID, o.Why})
		}
	}
	return err
}

func (r *runningPass) count(run Run) {
	r.changed++
	newID := ""
	if r.Verb == Restart && !r.Replace {
		newID = RestartID(run)
	}
	r.OnChanged(run.ID, newID)
}

func (r *runningPass) noteRefusal(refusal Refusal) {
	if r.refused == 0 {
		r.firstRefusal = refusal
	}
	r.refused++
	r.OnRefused(refusal)
}

// explain returns the error of a pass whose run has ended with err, which may be nil.
func (r *runningPass) explain(err error) error {
	switch {
	case errors.Is(err, taskhub.ErrInvalid):
		return err
	case err != nil:
		return &taskhub.Interrupted{Token: opaque.Token(positionPrefix, r.at), Err: err}
	case r.refused > 0:
		return fmt.Errorf("%s could not be %s, so %w; the first is %.60q: %s",
			words.Plural(r.refused, "instance"), r.Verb.Done, ErrIncomplete, r.firstRefusal.ID, r.firstRefusal.Why)
	default:
		return nil
	}
}
