package worker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
)

// An attempt implements [executor.Reports]. Its work item stores the reports, and each of them counts as a heartbeat.

func (a *attempt) Write(ctx context.Context, stream string, value history.Payload) error {
	a.heartbeat.beginReport()
	defer a.heartbeat.endReport()
	return a.item.Write(ctx, stream, value)
}

func (a *attempt) SetProgress(value history.Payload) error {
	a.heartbeat.beginReport()
	defer a.heartbeat.endReport()
	return a.item.SetProgress(value)
}

func (a *attempt) LastProgress(ctx context.Context) history.Payload {
	a.heartbeat.beginReport()
	defer a.heartbeat.endReport()
	return a.item.LastProgress(ctx)
}

// failAsSilent ends the attempt as a timeout would.
func (a *attempt) failAsSilent(cancel context.CancelCauseFunc, watch *abandonment) {
	activity := &a.item.Message.Event
	a.runner.store.Hub.Telemetry.HeartbeatMissed(activity.Name)
	silent := executor.Failure(executor.Timeout, fmt.Sprintf("no heartbeat for %v", activity.Heartbeat))
	cancel(silent)
	watch.abandonAfter(timeoutGrace, silent)
}

// heartbeat notices when an activity has been silent for too long. A report that waits for the store is no silence.
// The methods of a nil heartbeat do nothing.
type heartbeat struct {
	limit     time.Duration
	onSilence func()

	mu    sync.Mutex
	timer *time.Timer
	// reporting counts the reports that are under way, and last is when one has last ended.
	reporting int
	last      time.Time
	stopped   bool
}

func startHeartbeat(limit time.Duration, onSilence func()) *heartbeat {
	h := &heartbeat{limit: limit, onSilence: onSilence, last: time.Now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(limit, h.check)
	return h
}

func (h *heartbeat) beginReport() {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reporting++
}

func (h *heartbeat) endReport() {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reporting--
	h.last = time.Now()
}

func (h *heartbeat) check() {
	h.mu.Lock()
	defer h.mu.Unlock()
	left := h.limit - time.Since(h.last)
	switch {
	case h.stopped:
	case h.reporting > 0:
		h.timer.Reset(h.limit)
	case left > 0:
		h.timer.Reset(left)
	default:
		h.onSilence()
	}
}

// stop can be called again.
func (h *heartbeat) stop() {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = true
	h.timer.Stop()
}
