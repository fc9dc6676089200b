package workitem

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/progress"
	"github.com/taskhub-go/durable/tracking"
)

// progressPause is the time between two writes of an activity's progress.
const progressPause = time.Second

// progressSaver stores the progress that one delivery of an activity reports.
type progressSaver struct {
	item  *Item
	pacer *pacer

	mu         sync.Mutex
	latest     history.Payload
	reportedAt time.Time
	// reported counts the values, and saved those of them that need no write any more.
	reported, saved int
	closed          bool
}

func (it *Item) progressName() string {
	m := &it.Message
	return progress.BlobName(m.To, executor.ActivityKey(m.To.ExecutionID, m.Event))
}

// SetProgress replaces the progress of the activity's call. It does not wait for the store.
func (it *Item) SetProgress(value history.Payload) error {
	s, err := startOnce(&it.reports, &it.reports.saver, it.newProgressSaver)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errAttemptOver
	}
	s.latest = value
	s.reportedAt = it.client().Hub.Now()
	s.reported++
	s.pacer.ask()
	return nil
}

func (it *Item) newProgressSaver() *progressSaver {
	s := &progressSaver{item: it}
	s.pacer = startPacer(progressPause, func() {
		_ = it.retry(it.cleanup, "cannot store the progress of an activity; retrying", s.save)
	})
	return s
}

// LastProgress returns the latest progress of the activity's call. It rides out faults of the store until ctx ends.
func (it *Item) LastProgress(ctx context.Context) history.Payload {
	if s := it.reports.saver.Load(); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.latest
	}
	var stored *tracking.Progress
	_ = it.retry(ctx, "cannot read the progress of an activity; retrying", func() (err error) {
		stored, err = progress.Load(ctx, it.client().Hub.Blobs, it.progressName())
		return err
	})
	if stored == nil {
		return history.Payload{}
	}
	it.reports.foundProgress.Store(true)
	return history.TextPayload(string(stored.Value))
}

// save stores the latest value, unless another worker may be running the activity by now.
func (s *progressSaver) save() error {
	it := s.item
	s.mu.Lock()
	value, reportedAt, number := s.latest, s.reportedAt, s.reported
	isWanted := number > s.saved
	s.mu.Unlock()
	if !isWanted || !it.delivery.IsSurelyHeld() {
		return nil
	}
	if err := it.client().Hub.AdmitWrite(it.cleanup); err != nil {
		return err
	}
	p := tracking.Progress{Value: json.RawMessage(value.Text()), Time: reportedAt}
	if err := progress.Save(it.cleanup, it.client().Hub.Blobs, it.progressName(), p); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saved = max(s.saved, number)
	return nil
}

// close returns when no write is under way. It stores the latest value only if the activity may run again.
func (s *progressSaver) close(mayRunAgain bool) {
	s.mu.Lock()
	s.closed = true
	if !mayRunAgain {
		s.saved = s.reported
	}
	s.mu.Unlock()
	s.pacer.finish()
}
