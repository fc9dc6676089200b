package schedule

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

// driver takes turns on one state, as the engine does, and keeps its own books.
type driver struct {
	*testing.T
	state *State
	now   time.Time

	started map[time.Time]bool
	skipped []Skip
	live    []Run
	// wakes holds the due times of the Wakes that have been sent.
	wakes map[time.Time]bool
}

func newDriver(t *testing.T, d Definition) *driver {
	dr := &driver{T: t, state: new(State), now: at("2030-01-01 00:00")}
	dr.started = map[time.Time]bool{}
	dr.wakes = map[time.Time]bool{}
	dr.set(d)
	return dr
}

func (dr *driver) ok(err error) {
	dr.Helper()
	if err != nil {
		dr.Fatal(err)
	}
}

// turn passes the state through its stored form each time.
func (dr *driver) turn(change func(*Turn)) {
	text, err := json.Marshal(dr.state)
	dr.ok(err)
	dr.state = new(State)
	dr.ok(json.Unmarshal(text, dr.state))
	t, err := NewTurn("s", dr.state, dr.now)
	dr.ok(err)
	change(t)
	effects := t.End()
	for _, run := range effects.Starts {
		if dr.started[run.At] {
			dr.Fatalf("%v has been started twice", run.At)
		}
		dr.started[run.At] = true
		dr.live = append(dr.live, run)
	}
	dr.skipped = append(dr.skipped, effects.Skips...)
	if effects.NeedsWake {
		dr.wakes[t.WakeAt] = true
	}
	if !t.IsStopped() && !dr.wakes[t.WakeAt] {
		dr.Fatalf("no Wake is on its way for %v", t.WakeAt)
	}
}

func (dr *driver) set(d Definition) {
	defined, err := Define("s", d)
	dr.ok(err)
	dr.turn(func(t *Turn) { dr.ok(t.Set(defined)) })
}

func (dr *driver) pass(d time.Duration) {
	dr.now = dr.now.Add(d)
	if due := dr.state.WakeAt; !due.IsZero() && !due.After(dr.now) {
		delete(dr.wakes, due)
		dr.turn((*Turn).Wake)
	}
}

func (dr *driver) endRun() {
	if len(dr.live) > 0 {
		run := dr.live[0]
		dr.live = dr.live[1:]
		dr.turn(func(t *Turn) { t.Take(Report{ID: run.ID, Status: history.Completed, Time: dr.now}) })
	}
}

func (dr *driver) backfill(from time.Time) (counts BackfillCounts) {
	dr.turn(func(t *Turn) {
		var err error
		counts, err = t.Backfill(from, dr.now)
		dr.ok(err)
	})
	return counts
}

func TestEveryTimeIsStartedOnceOrSkipped(t *testing.T) {
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 0))
		overlap := []string{OverlapSkip, OverlapQueue, OverlapAllow, OverlapReplace}[seed%4]
		define := func() Definition {
			return Definition{
				Timing:  []Timing{{Every: time.Minute}, {Cron: "* * * * *"}}[r.IntN(2)],
				Overlap: overlap,
				CatchUp: []time.Duration{0, NoCatchUp, 5 * time.Minute}[r.IntN(3)],
				Jitter:  []time.Duration{0, time.Hour}[r.IntN(2)],
			}
		}
		dr := newDriver(t, define())
		began := dr.now
		actions := []func(){
			func() { dr.pass(time.Duration(r.IntN(90)) * time.Second) },
			func() { dr.pass(time.Duration(r.IntN(90)) * time.Second) },
			func() { dr.pass(time.Duration(r.IntN(900)) * time.Second) },
			func() { dr.now = dr.now.Add(time.Duration(r.IntN(200)) * time.Second) },
			dr.endRun, dr.endRun, dr.endRun,
			func() { dr.turn((*Turn).Pause) },
			func() { dr.turn(func(t *Turn) { dr.ok(t.Resume()) }) },
			func() { dr.turn(func(t *Turn) { dr.ok(t.Resume()) }) },
			func() { dr.turn((*Turn).Hold) },
			func() { dr.set(define()) },
			func() { dr.backfill(dr.now.Add(-time.Duration(r.IntN(300)) * time.Second)) },
		}
		for range 100 {
			actions[r.IntN(len(actions))]()
			if overlap != OverlapAllow && len(dr.live) > 1 {
				t.Fatalf("seed %d: runs overlap: %v", seed, dr.live)
			}
		}

		dr.turn((*Turn).Pause)
		unstarted := 0
		for due := began.Add(time.Minute); !due.After(dr.state.Handled); due = due.Add(time.Minute) {
			isListed := slices.ContainsFunc(dr.state.Skips, func(s Skip) bool {
				return !due.Before(s.First) && !due.After(s.Last)
			})
			if !dr.started[due] && !isListed {
				t.Fatalf("seed %d: nothing accounts for %v", seed, due)
			}
			if !dr.started[due] {
				unstarted++
			}
		}
		if counts := dr.backfill(began.Add(time.Second)); counts.ToStart != unstarted {
			t.Fatalf("seed %d: a backfill starts %d of %d", seed, counts.ToStart, unstarted)
		}
	}
}

func TestStateStaysBoundedAndThenRepeatsNothing(t *testing.T) {
	dr := newDriver(t, Definition{Timing: Timing{Every: time.Minute}})
	began := dr.now
	const skips = limit.ScheduleSkips + 20
	for range skips {
		dr.pass(time.Minute)
		dr.pass(time.Minute)
		dr.endRun()
	}
	s := dr.state
	if s.Skipped != skips || len(s.Skips) != limit.ScheduleSkips || len(s.Runs) != limit.FinishedRuns {
		t.Errorf("it has counted %d skips, and lists %d, with %d runs", s.Skipped, len(s.Skips), len(s.Runs))
	}
	toStart := dr.backfill(began.Add(time.Second)).ToStart
	if toStart < limit.ScheduleSkips || toStart >= skips {
		t.Errorf("a backfill starts %d times", toStart)
	}
}

func TestRunsThatNeverEndAreBounded(t *testing.T) {
	dr := newDriver(t, Definition{Timing: Timing{Every: time.Minute}, Overlap: OverlapAllow})
	dr.backfill(dr.now.Add(-24 * time.Hour))
	if len(dr.live) != limit.BacklogRuns {
		t.Errorf("a backfill has %d live runs", len(dr.live))
	}
	for range limit.ScheduleRuns {
		dr.now = dr.now.Add(time.Minute)
		turn, err := NewTurn("s", dr.state, dr.now)
		dr.ok(err)
		turn.Wake()
		turn.End()
	}
	if s := dr.state; len(s.Runs) != limit.ScheduleRuns || s.Skipped != limit.BacklogRuns-1 {
		t.Errorf("it has %d live runs, and has skipped %d", len(s.Runs), s.Skipped)
	}
}

func TestReportsMayComeTwiceAndInAnyOrder(t *testing.T) {
	dr := newDriver(t, Definition{Timing: Timing{Every: time.Minute}})
	dr.pass(time.Minute)
	id := dr.live[0].ID
	failed := Report{ID: id, Status: history.Failed, Time: dr.now}
	rewound := Report{ID: id, Status: history.Running, Time: dr.now.Add(time.Second)}
	completed := Report{ID: id, Status: history.Completed, Time: dr.now.Add(2 * time.Second)}
	for _, report := range []Report{failed, completed, rewound, failed, {ID: id, Incarnation: "other"}} {
		dr.turn(func(t *Turn) { t.Take(report) })
	}
	if runs := dr.state.Runs; len(runs) != 1 || runs[0].Status != history.Completed {
		t.Errorf("the runs are %+v", runs)
	}
}

func TestReplaceCancelsACatchUpOnlyOnceItHasLeftTheWindow(t *testing.T) {
	d := Definition{Timing: Timing{Every: time.Minute}, Overlap: OverlapReplace, CatchUp: 5 * time.Minute}
	dr := newDriver(t, d)
	dr.pass(3 * time.Minute)
	var cancels []int
	for range 4 {
		dr.now = dr.now.Add(time.Minute)
		dr.turn(func(t *Turn) {
			t.Wake()
			cancels = append(cancels, len(t.effects.Cancels))
		})
	}
	if !slices.Equal(cancels, []int{0, 0, 0, 1}) {
		t.Errorf("the cancels are %v", cancels)
	}
}

func TestHoldSkipsNothingOfAScheduleThatAllowsAnOverlap(t *testing.T) {
	dr := newDriver(t, Definition{Timing: Timing{Every: time.Second}, Overlap: OverlapAllow})
	dr.turn((*Turn).Hold)
	for range 4 {
		dr.pass(time.Second)
	}
	if len(dr.started) != 4 {
		t.Errorf("it has started %d, and skipped %v", len(dr.started), dr.skipped)
	}
}

func TestDeclarationThatComesAfterItsRetirementHasNoEffect(t *testing.T) {
	turn, _ := NewTurn("s", new(State), at("2030-01-01 00:00"))
	defined, _ := Define("s", Definition{Timing: Timing{Every: time.Hour}})
	turn.Retire(2)
	if changed, err := turn.Declare(defined, 1); changed || err != nil {
		t.Errorf("it has made the schedule: %v", err)
	}
}
