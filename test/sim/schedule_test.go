package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the client of a schedule. It checks that each time is started at most once, that every other time is
// accounted for, and that no two runs overlap unless the schedule allows that.

const (
	// Chime sleeps for its input.
	Chime        = task.Orchestration[time.Duration, int]("Chime")
	scheduleName = "chime"
	chimeEvery   = 5 * time.Second
)

var overlaps = []task.Overlap{task.OverlapSkip, task.OverlapQueue, task.OverlapAllow, task.OverlapReplace}

func isChime(id string) bool { return strings.HasPrefix(id, scheduleName+"-") }

func chime(ctx *task.Context, takes time.Duration) (int, error) { return 0, ctx.Sleep(takes) }

func (s *sim) overlap() task.Overlap { return overlaps[s.seed/5%4] }

func (s *sim) callSchedule(what string, call func(context.Context, *taskhub.Hub) error) {
	s.must("@@schedule@"+scheduleName, what, call)
}

func (s *sim) setSchedule(ctx context.Context, h *taskhub.Hub) error {
	when := task.Schedule{Every: chimeEvery, Overlap: s.overlap()}
	if s.dice.chance(0.5) {
		when.CatchUp = 3 * chimeEvery
		when.Jitter = chimeEvery
	}
	return taskhub.SetSchedule(ctx, h, scheduleName, Chime, when, s.dice.upTo(2*chimeEvery), nil)
}

func pauseSchedule(ctx context.Context, h *taskhub.Hub) error {
	return h.PauseSchedule(ctx, scheduleName, nil)
}

func resumeSchedule(ctx context.Context, h *taskhub.Hub) error {
	return h.ResumeSchedule(ctx, scheduleName, nil)
}

func backfillSchedule(ctx context.Context, h *taskhub.Hub) error {
	_, err := h.BackfillSchedule(ctx, scheduleName, time.Now().Add(-4*chimeEvery), time.Now(), nil)
	return err
}

func purgeChimes(ctx context.Context, h *taskhub.Hub) error {
	_, err := h.PurgeAll(ctx, tracking.Query{IDPrefix: scheduleName + "-"}, nil)
	return err
}

func (s *sim) keepSchedule() {
	s.callSchedule("set the schedule", s.setSchedule)
	for round := 0; round < 8 && poll.Sleep(s.ctx, s.dice.upTo(2*chimeEvery)) == nil; round++ {
		trigger := func(ctx context.Context, h *taskhub.Hub) error {
			o := taskhub.TriggerScheduleOptions{Key: fmt.Sprint(round)}
			_, err := h.TriggerSchedule(ctx, scheduleName, &o)
			if errors.Is(err, taskhub.ErrLive) {
				return nil
			}
			return err
		}
		changes := []func(context.Context, *taskhub.Hub) error{
			s.setSchedule, pauseSchedule, resumeSchedule, backfillSchedule, purgeChimes, trigger,
		}
		choice := s.dice.below(len(changes))
		s.callSchedule(fmt.Sprint("change ", choice), changes[choice])
	}

	s.callSchedule("resume", resumeSchedule)
	resumed := time.Now()
	isRecent := func(at time.Time) bool { return at.After(resumed) }
	hasGoneOn := func() bool { return slices.ContainsFunc(slices.Collect(maps.Values(s.audit.chimes)), isRecent) }
	if !s.eventually(hasGoneOn) {
		s.failf("@@schedule@"+scheduleName, "nothing is stuck: the schedule starts no more runs")
	}
	s.until(func() bool { return !s.stormy() && s.pending.Load() == 0 }) // A late write may undo a pause.
	s.callSchedule("pause", pauseSchedule)
	s.checkTimes()
	s.callSchedule("delete", func(ctx context.Context, h *taskhub.Hub) error {
		return h.DeleteSchedule(ctx, scheduleName, nil)
	})
}

// checkTimes is for a schedule that is paused.
func (s *sim) checkTimes() {
	until := time.Now().Add(-chimeEvery - s.Skew) // The jitter may still hold back the last time.
	var info taskhub.ScheduleInfo
	s.until(func() bool {
		s.callSchedule("get the schedule", func(ctx context.Context, h *taskhub.Hub) (err error) {
			info, err = h.GetSchedule(ctx, scheduleName, nil)
			return err
		})
		return !slices.ContainsFunc(info.Runs, func(run taskhub.ScheduleRun) bool { return run.Status.Live() })
	})
	for _, skip := range info.Skips {
		s.count("skipped time: " + string(skip.Reason))
	}
	s.audit.mu.Lock()
	defer s.audit.mu.Unlock()
	first := info.CreatedAt.Add(chimeEvery).Truncate(chimeEvery)
	for at := first; at.Before(until) && s.ctx.Err() == nil; at = at.Add(chimeEvery) {
		id := scheduleName + "-" + at.UTC().Format(time.RFC3339)
		covers := func(skip taskhub.ScheduleSkip) bool { return !at.Before(skip.First) && !at.After(skip.Last) }
		if _, hasRun := s.audit.chimes[id]; !hasRun && !slices.ContainsFunc(info.Skips, covers) {
			s.failf("@@schedule@"+scheduleName, "a schedule accounts for every time: %s has not", id)
		}
	}
	if info.Started != len(s.audit.chimes) && s.ctx.Err() == nil {
		s.failf("@@schedule@"+scheduleName, "it counts %d runs, and has had %d", info.Started, len(s.audit.chimes))
	}
}

// checkChime audits a commit of a run. It needs a.mu.
func (a *auditor) checkChime(was, is tracking.Instance) {
	if is.Status == "" || was.Incarnation == is.Incarnation {
		return
	}
	a.s.count("run of a schedule")
	if _, hasRun := a.chimes[is.ID]; hasRun {
		a.s.failf(is.ID, "a schedule starts each time at most once: this one has begun again")
	}
	for id := range a.chimes {
		if a.record(id).head.Instance.Status.Live() && a.s.overlap() != task.OverlapAllow {
			a.s.failf(is.ID, "runs do not overlap: %s is still live", id)
		}
	}
	lazy.Put(&a.chimes, is.ID, is.Scheduled.At)
}
