package taskhub

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/worker"
)

const (
	// gaugeTimeout bounds one read of a source of gauges.
	gaugeTimeout = 10 * time.Second
	// rowCountTimeout takes its place for a count that reads every status row of the hub.
	rowCountTimeout = time.Hour
	// maxCountedDeadLetters bounds what each collection of metrics lists.
	maxCountedDeadLetters = 1000
)

// gaugeSources lists what a collection of metrics reads from the store.
func (h *Hub) gaugeSources() []telemetry.Source {
	return []telemetry.Source{
		{Name: "queues", Timeout: gaugeTimeout, Read: h.readQueueGauges},
		{Name: "limits", Timeout: gaugeTimeout, Read: h.readLimitGauges},
		{Name: "dead_letters", Timeout: gaugeTimeout, Read: h.readDeadLetterGauge},
		h.stalledSource(),
	}
}

func (h *Hub) readQueueGauges(ctx context.Context, reading *telemetry.Reading) error {
	all, err := h.measureQueues(ctx, queuesNamed(nil))
	if err != nil {
		return err
	}
	for _, q := range all.describe() {
		reading.Queue(q.Name, q.Backlog, q.InProgress, q.Oldest)
	}
	return nil
}

func (h *Hub) readLimitGauges(ctx context.Context, reading *telemetry.Reading) error {
	limits, err := h.Limits(ctx, nil)
	for _, l := range limits {
		reading.Limit(string(l.Name), l.InUse, l.Waiting)
	}
	return err
}

func (h *Hub) readDeadLetterGauge(ctx context.Context, reading *telemetry.Reading) error {
	count, err := h.queues.DeadLetters.CountUpTo(ctx, maxCountedDeadLetters)
	reading.DeadLetters(count)
	return err
}

func (h *Hub) stalledSource() telemetry.Source {
	const name = "stalled"
	if !h.store.HasStatusRows() {
		return telemetry.Source{Name: name, Timeout: gaugeTimeout, Read: h.readStalledFromIndex}
	}
	counter := &maintenance.StalledCounter{Hub: h.store}
	read := func(ctx context.Context, reading *telemetry.Reading) error {
		// A process without a worker, such as the scaler, must change nothing.
		count, err := counter.Latest(ctx, h.hasRunningWorker())
		if !count.Finished.IsZero() {
			reading.Stalled(count.Instances)
		}
		return err
	}
	return telemetry.Source{Name: name, Timeout: rowCountTimeout, Read: read}
}

func (h *Hub) readStalledFromIndex(ctx context.Context, reading *telemetry.Reading) error {
	count, err := h.store.Atomic.CountStalled(ctx)
	reading.Stalled(count)
	return err
}

func (h *Hub) hasRunningWorker() bool {
	found := false
	h.eachWorker(func(w *worker.Worker) { found = found || !w.Stopping() })
	return found
}
