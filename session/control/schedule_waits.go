package control

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/commit"
)

// This file has the two things for which a client of schedules waits for a worker.

// workerPatience is how long a client waits for a worker, beyond that worker's pause between polls.
const workerPatience = 3 * time.Second

// OfferInput asks the worker that has a schedule's partition whether it can read the input of a definition. It returns
// nil if no worker answers.
func OfferInput(
	ctx context.Context, s *commit.Store, name string, d schedule.Defined,
) (answer *schedule.InputCheck, _ error) {
	id := schedule.RecordID(name)
	if err := s.RequireLatestFormat(ctx); err != nil {
		return nil, err
	}
	e := history.Event{Kind: history.InputOffered, Name: d.Start.Name, Version: d.Start.Version, Payload: d.Input}
	offer := history.Message{ID: ids.New(), Event: e}
	if err := sendToSchedule(ctx, s, id, offer); err != nil {
		return nil, err
	}
	err := awaitWorker(ctx, s, id, func(r *commit.Loaded) bool {
		if latest := r.ScheduleState().Checked; latest != nil && latest.ID == offer.ID {
			answer = latest
		}
		return answer != nil
	})
	return answer, withScheduleRemedy(err)
}

// AwaitRun waits until a worker has taken in the start of a run, so that the client's next call finds the instance.
// That is only a help, so it ignores errors.
func AwaitRun(ctx context.Context, s *commit.Store, runID string) {
	_ = awaitWorker(ctx, s, runID, (*commit.Loaded).Exists)
}

// awaitWorker reads a head until it is as wanted, or until a worker would have seen to that.
func awaitWorker(ctx context.Context, s *commit.Store, id string, isDone func(*commit.Loaded) bool) error {
	giveUp := time.Now().Add(s.Hub.Traits.MaxPollInterval + workerPatience)
	pauses := poll.Backoff(time.Millisecond, max(s.Hub.Traits.MaxPollInterval/10, time.Millisecond))
	for time.Now().Before(giveUp) {
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
		r, err := s.LoadHead(ctx, id)
		if err != nil || isDone(r) {
			return err
		}
	}
	return nil
}
