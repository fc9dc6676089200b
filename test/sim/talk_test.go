package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the clients that talk to running instances. Their code is fixed, and each checks its own promises.

const (
	// Teller answers each Tell with the count of its requests, after an activity has told a story to the stream.
	Teller  = task.Orchestration[int, int]("Teller")
	Tell    = task.Request[int, int]("Tell")
	Narrate = task.Activity[int, int]("Narrate")
	Story   = task.Stream[string]("Story")
	// Sorter ends with the parcels that have come.
	Sorter = task.Orchestration[int, []int]("Sorter")
	Parcel = task.Event[int]("Parcel")
	// Idler waits until its time limit ends it.
	Idler = task.Orchestration[int, int]("Idler")
	// Errand is started under generated IDs, and returns what its one activity has made of its input.
	Errand = task.Orchestration[int, int]("Errand")
	Negate = task.Activity[int, int]("Negate")

	tellerID, sorterID, idlerID = "talk-teller", "talk-sorter", "talk-idler"

	stories, storyWords, parcels, errands = 3, 6, 8, 6
)

var generatedID = regexp.MustCompile(`^[0-9a-f]{32}$`)

func isTalk(id string) bool { return strings.HasPrefix(id, "talk-") || generatedID.MatchString(id) }

func (s *sim) registerTalk(reg *task.Registry) {
	Teller.Register(reg, teller)
	Narrate.Register(reg, s.narrate)
	Sorter.Register(reg, sorter)
	Idler.Register(reg, func(ctx *task.Context, _ int) (int, error) { return Parcel.Wait(ctx).Await() })
	Errand.Register(reg, func(ctx *task.Context, n int) (int, error) {
		time.Sleep(time.Duration(n%2) * 30 * time.Millisecond) // A client does not wait that long for the episode.
		return Negate.Call(ctx, n).Await()
	})
	Negate.Register(reg, func(_ context.Context, n int) (int, error) { return -n, nil })
}

func teller(ctx *task.Context, told int) (int, error) {
	request, err := Tell.Wait(ctx).Await()
	if err != nil {
		return 0, err
	}
	retry := task.Retry{MaxAttempts: task.Forever, MaxDelay: time.Second}
	if _, err := Narrate.Call(ctx, request.Input, retry, task.Heartbeat(2*time.Second)).Await(); err != nil {
		return 0, err
	}
	told++
	if err := errors.Join(Story.Send(ctx, "end"), request.Reply(told, nil)); err != nil || told == stories {
		return told, err
	}
	return Teller.ContinueAsNew(ctx, told)
}

// word is long enough for a story to fill some pages.
func word(story, n int) string { return fmt.Sprintf("%d.%d%3000s", story, n, "") }

// narrate hangs in the middle of the first attempt at one story.
func (s *sim) narrate(ctx context.Context, story int) (int, error) {
	attempt := task.Info(ctx).Attempt
	if last, found := task.LastProgress[[2]int](ctx); found && last[0] != story {
		s.failf(tellerID, "story %d has the progress of story %d", story, last[0])
	} else if found {
		s.count("progress of an earlier run")
	}
	for n := range storyWords {
		pause := s.dice.upTo(400 * time.Millisecond)
		if story == 1 && attempt == 1 && n == 2 {
			pause = time.Minute
		}
		reportErr := errors.Join(Story.Write(ctx, word(story, n)), task.Progress(ctx, [2]int{story, n}))
		if err := errors.Join(reportErr, poll.Sleep(ctx, pause)); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func sorter(ctx *task.Context, _ int) (got []int, _ error) {
	for {
		n, ok, err := Parcel.Poll(ctx)
		if err != nil {
			return nil, err
		}
		if !ok {
			return got, ctx.Sleep(time.Second)
		}
		got = append(got, n)
	}
}

func (s *sim) talk() {
	var clients sync.WaitGroup
	clients.Go(s.askForStories)
	clients.Go(s.sendParcels)
	clients.Go(s.awaitTimeLimit)
	clients.Go(s.runErrands)
	clients.Wait()
}

// must is insist for a call that nothing may refuse.
func (s *sim) must(id, what string, call func(context.Context, *taskhub.Hub) error) {
	if err := s.insist(id, what, call); err != nil && s.ctx.Err() == nil {
		s.failf(id, "%s: %v", what, err)
	}
}

func (s *sim) askForStories() {
	s.must(tellerID, "start", func(ctx context.Context, h *taskhub.Hub) error {
		_, err := taskhub.Start(ctx, h, Teller, 0, &taskhub.StartOptions{ID: tellerID, Key: "only"})
		return err
	})
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(s.readStories)
	// The last call repeats the first, after the end.
	for call := range stories + 1 {
		story := call % stories
		s.must(tellerID, "ask", func(ctx context.Context, h *taskhub.Hub) error {
			told, err := taskhub.Ask(ctx, h, tellerID, Tell, story, &taskhub.AskOptions{Key: fmt.Sprint(story)})
			if err == nil && told != story+1 {
				s.failf(tellerID, "a key counts once: request %d has the reply %d", story, told)
			}
			return err
		})
	}
}

func (s *sim) readStories() {
	began := time.Now()
	var next int64
	var standing []taskhub.Item[string]
	s.must(tellerID, "read", func(ctx context.Context, h *taskhub.Hub) error {
		for item, err := range taskhub.Read(ctx, h, tellerID, Story, &taskhub.ReadOptions{From: next}) {
			if err != nil {
				return err
			}
			if item.Offset != next {
				s.failf(tellerID, "a stream has no gaps: item %d has come for %d", item.Offset, next)
			}
			next++
			if !item.Reset {
				standing = append(standing, item)
				continue
			}
			s.count("reset of a stream")
			isTakenBack := func(old taskhub.Item[string]) bool { return old.Writer == item.Writer }
			standing = slices.DeleteFunc(standing, isTakenBack)
		}
		return nil
	})
	hasWaitedLong := time.Since(began) > 5*time.Minute
	var got, want []string
	for _, item := range standing {
		got = append(got, strings.TrimSpace(item.Value))
	}
	for story := range stories {
		// Without transactions, an outcome gives up its items after minutes if the run that has replaced them is lost.
		isGivenUp := !slices.Contains(got, strings.TrimSpace(word(story, 0))) && hasWaitedLong && !s.Store.atomic()
		if isGivenUp {
			s.count("items that were given up")
		}
		for n := 0; n < storyWords && !isGivenUp; n++ {
			want = append(want, strings.TrimSpace(word(story, n)))
		}
		want = append(want, "end")
	}
	if !slices.Equal(got, want) && s.ctx.Err() == nil {
		s.failf(tellerID, "no item is lost or counts twice: the stream has %v", got)
	}
}

func (s *sim) sendParcels() {
	var want []int
	for n := range parcels {
		_ = poll.Sleep(s.ctx, s.dice.upTo(3*time.Second))
		s.must(sorterID, "raise or start", func(ctx context.Context, h *taskhub.Hub) error {
			o := taskhub.StartOptions{ID: sorterID, Key: fmt.Sprint(n)}
			_, err := taskhub.RaiseOrStart(ctx, h, Sorter, 0, Parcel, n, &o)
			return err
		})
		want = append(want, n)
	}
	var got []int
	s.eventually(func() bool {
		got = slices.Clone(s.audit.sorted)
		return len(got) >= parcels
	})
	if !s.Store.atomic() {
		slices.Sort(got)
	}
	if !slices.Equal(got, want) && s.ctx.Err() == nil {
		s.failf(sorterID, "no event falls between two runs: they have read %v", got)
	}
}

func (s *sim) awaitTimeLimit() {
	s.must(idlerID, "start", func(ctx context.Context, h *taskhub.Hub) error {
		o := taskhub.StartOptions{ID: idlerID, Key: "only", Timeout: 5 * time.Second, Grace: 3 * time.Second}
		_, err := taskhub.Start(ctx, h, Idler, 0, &o)
		return err
	})
	ended := s.eventually(func() bool { return s.audit.record(idlerID).head.Instance.Status.Finished() })
	if !ended {
		s.failf(idlerID, "a time limit holds: the instance has not ended")
	}
}

// runErrands makes the starts that a worker in the same process may store together with their first episodes.
func (s *sim) runErrands() {
	for n := range errands {
		_ = poll.Sleep(s.ctx, s.dice.upTo(s.Storm/errands))
		var id string
		s.must("errand", "start", func(ctx context.Context, h *taskhub.Hub) error {
			run, err := taskhub.Start(ctx, h, Errand, n, nil)
			if err == nil {
				id = run.ID()
			}
			return err
		})
		hasEnded := func() bool { return s.audit.record(id).head.Instance.Output.Text() == fmt.Sprint(-n) }
		if !s.eventually(hasEnded) {
			s.failf(id, "acknowledged is durable: the errand has not ended with %d", -n)
		}
	}
}

// checkTalk audits a commit of one of this file's instances. It needs a.mu.
func (a *auditor) checkTalk(was, is tracking.Instance) {
	if is.Name == string(Errand) && was.Status == "" && is.Status == history.Running {
		a.s.count("start that is stored with its first episode")
	}
	endedBefore := was.Status.Finished() && was.Incarnation == is.Incarnation
	if !is.Status.Finished() || endedBefore {
		return
	}
	switch {
	case is.ID == idlerID:
		a.s.count("end by a time limit")
		if !is.Failure.Is(task.ErrTimeout) || is.FinishedAt.Before(is.TimeLimit.CancelAt) {
			a.s.failf(is.ID, "a time limit holds: it has ended at %v with %v", is.FinishedAt, is.Failure)
		}
	case is.Status != history.Completed:
		a.s.failf(is.ID, "outcome: it has ended with %v", is.Failure)
	case is.ID == sorterID:
		var got []int
		a.s.ok(json.Unmarshal([]byte(is.Output.Text()), &got))
		a.sorted = append(a.sorted, got...)
		if len(a.sorted) > parcels {
			a.s.failf(is.ID, "takes effect once: the runs have read %v", a.sorted)
		}
	}
}
