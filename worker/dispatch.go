package worker

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/session"
	"github.com/taskhub-go/durable/workitem"
)

// dispatch runs an activity, unless it is called off or must wait.
//
// Its instance is read after every wait, in a queue or in this worker, so
// that it cannot begin after a commit that has called it off.
func (w *Worker) dispatch(d *mail.Delivery) {
	office := w.cfg.Office
	if !w.isWanted(d, !d.JustSent) {
		return
	}
	activity, known := w.code.Activity(d.Event.Name, d.Event.Version)
	if !known {
		w.unknown(d)
		return
	}
	if d.Convicted() {
		workitem.Bury(w.cleanup, office, d)
		return
	}
	leave, waited, ok := w.gates[d.Event.Name].enter(w.fetch)
	if !ok {
		w.putBackAtLimit(d)
		return
	}
	defer leave()
	if waited && !w.isWanted(d, true) {
		return
	}
	done, err := w.holder.Watch(w.fetch, d)
	if err != nil {
		office.HandBack(w.cleanup, d)
		return
	}
	defer done()
	w.execute(activity, d)
}

// isWanted reports whether an activity may go on. If not, it has answered it or put it back.
// Reread says that its instance may have changed since it sent the activity.
func (w *Worker) isWanted(d *mail.Delivery, reread bool) bool {
	refusal, err := w.refusal(d.Message, d.MayHaveBegun(), reread)
	switch {
	case err != nil:
		workitem.PutBack(w.cleanup, w.cfg.Office, d)
	case refusal != nil:
		workitem.Fail(w.cleanup, w.cfg.Office, d, refusal)
	}
	return err == nil && refusal == nil
}

// refusal returns why an activity is not to begin, or nil. One that may have begun before is never refused.
func (w *Worker) refusal(m history.Message, mayHaveBegun, reread bool) (*history.Failure, error) {
	var caller session.Caller
	if reread {
		var err error
		caller, err = w.cfg.Ledger.Caller(w.work, m.To.InstanceID)
		if err != nil {
			return nil, err
		}
		w.lookout.noteCaller(m.To, caller)
	}
	if mayHaveBegun {
		return nil, nil
	}
	return caller.ActivityRefusal(m, w.cfg.Office.Hub.Now()), nil
}

// beginCheck returns the check for an executor that makes an activity wait; see [executor.MayBegin].
func (w *Worker) beginCheck(m history.Message, mayHaveBegun bool) func() *history.Failure {
	return func() *history.Failure {
		refusal, err := w.refusal(m, mayHaveBegun, true)
		if err != nil {
			return executor.Declined
		}
		return refusal
	}
}

func (w *Worker) unknown(d *mail.Delivery) {
	fields := activityFields(d.Message)
	problem := fmt.Sprintf("is not registered on worker %s; start a worker that has it", w.cfg.ID)
	if workitem.Unknown(w.cleanup, w.cfg.Office, d, problem) {
		w.cfg.Log.Warn("activity is not registered; leaving it for another worker", fields...)
	}
}

// unreadable leaves an activity for a worker whose code can read its input.
func (w *Worker) unreadable(d *mail.Delivery, reason string) {
	fields := append(activityFields(d.Message), zap.String("reason", reason))
	problem := fmt.Sprintf("cannot run on worker %s: %s; deploy code that can read it", w.cfg.ID, reason)
	if workitem.Unknown(w.cleanup, w.cfg.Office, d, problem) {
		w.cfg.Log.Warn("activity cannot read its input; leaving it for another worker", fields...)
	}
}
