package commit

import (
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// report counts the end of an orchestration. It also logs what a commit has left undone that a sender or the code may
// have counted on.
func (s *Store) report(c *instance.Checkpoint) {
	summary, log := c.Summary(), s.Queues.Log
	if summary.Finished {
		in := c.Instance()
		s.Tally.Count(in.Status, c.Now)
		s.Hub.Telemetry.Orchestration(in.Name, string(in.Status), in.FinishedAt.Sub(in.CreatedAt))
	}
	if summary.TimedOut {
		s.Hub.Telemetry.TimeLimitPassed(c.Instance().Name)
	}
	for _, end := range summary.Requests {
		s.Hub.Telemetry.Asked(end.Name, string(end.Outcome))
	}
	s.Hub.Telemetry.Streamed(summary.Items, summary.Resets)
	if c.IsSchedule() {
		s.reportSchedule(c)
	}
	for name, count := range summary.NeverRead {
		for range count {
			s.Hub.Telemetry.Discarded("event was not read")
		}
		log.Warn("an instance has ended without reading an event; its history has the value",
			zap.String("instance", c.ID()), zap.String("event", name), zap.Int("count", count))
	}
	if summary.PassedOver > 0 {
		log.Warn("an instance has gone on without events whose values were missing or did not fit",
			zap.String("instance", c.ID()), zap.Int("count", summary.PassedOver))
	}
	if summary.LeftOpen > 0 {
		log.Warn("an execution has ended with calls that it did not await; those that have not begun will not run",
			zap.String("instance", c.ID()), zap.Int("count", summary.LeftOpen))
	}
}

// reportSchedule counts what a schedule has started and skipped. It warns of the skips that nobody has asked for.
func (s *Store) reportSchedule(c *instance.Checkpoint) {
	summary, orchestration := c.Summary(), c.Instance().Name
	for _, run := range summary.RunsStarted {
		s.Hub.Telemetry.ScheduleStarted(orchestration, string(run.Cause))
	}
	for _, skip := range summary.TimesSkipped {
		s.Hub.Telemetry.ScheduleSkipped(orchestration, string(skip.Reason), skip.Count)
		level := zap.WarnLevel
		if skip.Reason == schedule.ReasonPaused || skip.Reason == schedule.ReasonDeleted {
			level = zap.InfoLevel
		}
		s.Queues.Log.Log(level, "a schedule has skipped times",
			zap.String("schedule", schedule.NameOf(c.ID())), zap.String("reason", string(skip.Reason)),
			zap.Int("count", skip.Count), zap.Time("first", skip.First), zap.Time("last", skip.Last))
	}
}
