package dashboard

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the page that changes the runs of a confirmed form.

// applyTime is how long one request begins further batches. The script sends one batch at a time, and a browser without
// it sends them all.
const applyTime = 10 * time.Second

// progress is how far a change has got. The form carries the counts from one request to the next.
type progress struct {
	Total, Done, NotDone int
	// DoneNow and Refusals are of this request alone.
	DoneNow  int
	Refusals []bulk.Refusal
	// Terminated has, in batches, the runs that this request has terminated.
	Terminated []string
}

// Handled counts the runs that need no further try.
func (p progress) Handled() int { return p.Done + p.NotDone }

// leaveBulk answers a visit to either page that has lost its form, as after signing in again.
func (d *Dashboard) leaveBulk(x *exchange) error {
	Redirect(x.w, Address("", filterOf(x.query).values()))
	return nil
}

func (d *Dashboard) applyBulk(x *exchange) error {
	verb, batches, err := d.readBulkRequest(x)
	if err != nil {
		return err
	}
	f := filterOf(x.query)
	q, err := f.query(time.Now())
	if err != nil {
		return err
	}
	p := newBulkPage(verb, f)
	p.Reason = strings.TrimSpace(x.PostForm.Get("reason"))
	p.HasOption = p.Option.Name != "" && x.PostForm.Has(p.Option.Name)
	// The counts are only shown, so text that is no number may stand for zero.
	p.Progress.Total, _ = strconv.Atoi(x.PostForm.Get("total"))
	p.Progress.Done, _ = strconv.Atoi(x.PostForm.Get("done"))
	p.Progress.NotDone, _ = strconv.Atoi(x.PostForm.Get("not-done"))

	err = d.applyBatches(x.ctx, &p, batches, q)
	d.reads.forget()
	status := http.StatusOK
	if err != nil {
		status = d.StatusOf(err)
		p.Problem = err.Error()
	}
	x.frame.Title = title(verb.Name) + " " + plural(p.Progress.Total, "instance")
	return render(x, status, "bulk", p)
}

// applyBatches changes runs until the time is up or the store fails. It leaves the others in the page's batches.
func (d *Dashboard) applyBatches(ctx context.Context, p *bulkPage, batches [][]bulk.Run, q tracking.Query) (err error) {
	change := bulk.Change{
		Verb:      p.Verb,
		Reason:    p.Reason,
		Force:     p.HasOption && p.Option.Name == "force",
		Replace:   p.HasOption && p.Option.Name == "replace",
		Recursive: p.HasOption && p.Option.Name == "recursive",
	}
	deadline := time.Now().Add(applyTime)
	for _, batch := range batches {
		if err == nil && time.Now().Before(deadline) {
			var outcomes []bulk.Outcome
			outcomes, err = change.Apply(ctx, d.Hub, batch, q)
			batch = p.note(outcomes)
		}
		if len(batch) > 0 {
			p.Batches = append(p.Batches, encodeRuns(batch...))
		}
	}
	return err
}

// note adds outcomes to the progress, and returns the runs that are to be tried again.
func (p *bulkPage) note(outcomes []bulk.Outcome) (unfinished []bulk.Run) {
	var done []bulk.Run
	for _, o := range outcomes {
		switch o.State {
		case bulk.Unfinished:
			unfinished = append(unfinished, o.Run)
		case bulk.Changed, bulk.InEffect:
			done = append(done, o.Run)
		case bulk.MovedOn, bulk.Refused:
			p.Progress.NotDone++
			p.Progress.Refusals = append(p.Progress.Refusals, bulk.Refusal{ID: o.ID, Why: o.Why})
		}
	}
	p.Progress.Done += len(done)
	p.Progress.DoneNow += len(done)
	// No filter tells these from what was terminated for another reason, so the page itself offers to restart them.
	if p.Verb == bulk.Terminate && len(done) > 0 {
		p.Progress.Terminated = append(p.Progress.Terminated, encodeRuns(done...))
	}
	return unfinished
}
