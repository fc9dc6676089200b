package worker

import (
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/room"
	"github.com/taskhub-go/durable/workitem"
)

func (w *Worker) dispatch(d *mail.Delivery) {
	room.Stack()
	office := w.cfg.Office
	activity, known := w.code.Activity(d.Event.Name, d.Event.Version)
	switch {
	case !known:
		w.unknown(d)
	case d.Convicted():
		workitem.Bury(w.cleanup, office, d)
	default:
		leave, ok := w.gates[d.Event.Name].enter(w.fetch)
		if !ok {
			w.putBackAtLimit(d)
			return
		}
		defer leave()
		done, err := w.holder.Watch(w.fetch, d)
		if err != nil {
			office.HandBack(w.cleanup, d)
			return
		}
		defer done()
		w.execute(activity, d)
	}
}

func (w *Worker) unknown(d *mail.Delivery) {
	if workitem.Unknown(w.cleanup, w.cfg.Office, d, w.cfg.ID) {
		w.cfg.Log.Warn("activity is not registered; leaving it for another worker", activityFields(d.Message)...)
	}
}
