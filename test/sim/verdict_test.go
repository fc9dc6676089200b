package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file holds the phases after the storm.

// stuck fails the run, and names the live instance that began last, since its parents only wait for it.
func (s *sim) stuck() {
	var live []tracking.Instance
	s.audit.locked(func() {
		for _, l := range s.audit.lives {
			if l.inst.Status.Live() {
				live = append(live, l.inst)
			}
		}
	})
	if id, state := s.audit.leakedPlaces(); id != "" && len(live) == 0 {
		s.failf(id, "no place leaks: no instance is live, and a limit has %s", state)
		return
	}
	if len(live) == 0 {
		s.failf("", "nothing is stuck: no instance is live, and the run has not come to rest")
		return
	}
	in := slices.MaxFunc(live, func(a, b tracking.Instance) int { return a.CreatedAt.Compare(b.CreatedAt) })
	s.failf(in.ID, "nothing is stuck: %d instances are still live, and this is %s %s", len(live), in.Status, in.Stalled)
}

// until waits for a condition to hold, or for the run to end.
func (s *sim) until(holds func() bool) {
	for !holds() {
		if err := poll.Sleep(s.ctx, 2*time.Second); err != nil {
			return
		}
	}
}

func (s *sim) ok(err error) {
	if err != nil && s.ctx.Err() == nil {
		s.failf("", "with no fault: %v", err)
	}
}

// rest waits until no orchestration is live, and no message or late write is left.
func (s *sim) rest() {
	s.until(func() bool {
		busy := int(s.pending.Load())
		queues, err := s.raw.AllQueues(s.ctx)
		s.ok(err)
		for _, q := range queues {
			n, err := s.raw.Queues.Count(s.ctx, q)
			s.ok(err)
			busy += n
		}
		s.audit.locked(func() {
			for _, r := range s.audit.records {
				in := r.head.Instance
				if in.Status.Live() && (!ids.IsEntity(in.ID) || flow.IsRecord(in.ID) || in.Stalled != "") {
					busy++
				}
			}
		})
		return busy == 0
	})
}

// finish brings every run to its end, including those whose starts had failed and have landed since.
func (s *sim) finish() {
	_ = poll.Sleep(s.ctx, settleTime)
	s.until(func() bool { return s.pending.Load() == 0 })
	for id := range s.scripts {
		s.tend(id)
	}
	s.rest()
	// An activity that outlasts its execution may have been set aside, and nothing waits for it.
	s.ok(s.insist("-", "see to the dead letters", s.retryConvicts))
	s.rest()
	var lives []*life
	s.audit.locked(func() { lives = slices.Collect(maps.Values(s.audit.lives)) })
	for _, l := range lives {
		s.awaitEvents(l)
	}
}

// checkWithoutFaults shows that a hub without faults repeats nothing, not even an activity that outlasts its lock.
// Where the store can find it, a canceled timer must leave the queue too, or the hub does not come to rest.
func (s *sim) checkWithoutFaults() {
	timer := 2 * time.Second
	if s.Store.ordered() || (s.Store == cloud && s.Searchable) {
		timer = 30 * 24 * time.Hour
	}
	steps := []step{
		{Kind: call, N: 1, Tries: 1, NewTries: 1},
		{Kind: call, N: 2, Tries: 1, NewTries: 1, Takes: 3 * lock},
		{Kind: call, N: 3, Tries: 2, NewTries: 2, Fails: 1},
		{Kind: cancelNap, N: 4, Takes: timer, After: time.Second},
	}
	s.script("last", []round{{program: program{steps}, fate: leave, rivals: 1, replace: true}})
	s.rest()
	s.audit.locked(func() {
		for n, c := range s.audit.calls {
			if s.audit.runs[n.run].id == "last" && slices.Max(slices.Collect(maps.Values(c.attempts))) > 1 {
				s.failf("last", "locks renew: with no fault, activity %d has run more than once", n.n)
			}
		}
	})
}

// checkEntities compares the entities with the model.
func (s *sim) checkEntities() {
	s.audit.mu.Lock()
	defer s.audit.mu.Unlock()
	for incarnation := range s.audit.refused {
		s.count("refused child")
		if s.audit.lives[incarnation] != nil {
			id := s.audit.lives[incarnation].inst.ID
			s.failf(id, "takes effect once: a child has run whose parent was told that it would not")
		}
	}
	for _, key := range entityKeys {
		id := string(Book.Key(key))
		in := s.audit.record(id).head.Instance
		var book []entry
		s.ok(json.Unmarshal([]byte(in.Input.Text()), &book))
		if in.LockedBy != "" || in.Backlog > 0 {
			s.failf(id, "nothing is stuck: the entity is locked by %q, with %d messages waiting",
				in.LockedBy, in.Backlog)
		}
		if wrong := s.audit.judgeBook(key, book); wrong != "" {
			s.failf(id, "entity %s", wrong)
		}
	}
}

func (a *auditor) judgeBook(key string, book []entry) string {
	type line struct {
		run string
		n   int
	}
	at, latest := map[entry]int{}, map[line]int{}
	for i, e := range book {
		if e.Part == "timer" || e.Part == "activity" {
			e.Part = "race"
		}
		_, again := at[e]
		switch l := (line{e.Run, e.Line}); {
		case e.Undo:
			return fmt.Sprintf("has kept %+v, which failed", e)
		case a.runs[e.Run].forced:
		case again:
			return fmt.Sprintf("has run %+v twice", e)
		case e.Part == relayed || e.Part == fromClient:
		case e.N < latest[l]:
			return fmt.Sprintf("has run %+v after step %d of its sender", e, latest[l])
		default:
			latest[l] = e.N
		}
		at[e] = i
	}
	wanted := a.entries(key)
	for e, certain := range wanted {
		opened, found := at[e]
		if !found && certain {
			return fmt.Sprintf("has not run %+v", e)
		}
		if e.Part == opens && certain && !a.runs[e.Run].forced {
			e.Part = closes
			if at[e] != opened+1 {
				return fmt.Sprintf("has run %+v under the lock of %+v", book[opened+1], e)
			}
			a.s.count("lock")
		}
	}
	for e := range at {
		if _, known := wanted[e]; !known {
			return fmt.Sprintf("has run %+v, which nothing has sent", e)
		}
	}
	return ""
}

// entries is the model of an entity. It gives the entries that the entity may have, and for each whether the entity
// must.
func (a *auditor) entries(key string) map[entry]bool {
	all := map[entry]bool{}
	for token, r := range a.runs {
		if r.tended {
			all[entry{Run: token, Part: fromClient}] = true
		}
	}
	for _, l := range a.byName {
		l.program.walk(l.n, func(s step, line int) {
			e, certain := entry{Run: l.run, Line: line, N: s.N}, l.inst.Status == history.Completed
			switch at := slices.Index(s.Entities, key); {
			case s.Kind == race && key == entityKeys[0]:
				e.Part = "race"
			case at < 0 || s.Fails > 0:
				return
			case s.Kind == cancelAsk:
				certain = false
			case s.Kind == transact:
				e.Part = opens
				all[e] = certain
				e.Part = closes
			case at == 1:
				e.Line, e.Part = 0, relayed
			case len(s.Entities) > 1:
				e.Relay = s.Entities[1]
			}
			all[e] = certain
		})
	}
	return all
}

// checkHub asks the doctor, and compares a listing with what was committed.
func (s *sim) checkHub() {
	hub := s.anyProcess()
	s.doctor(hub.Hub, tracking.Query{})
	listed := map[string]history.Status{}
	for _, q := range []tracking.Query{{}, {IDPrefix: "@"}} {
		for in, err := range hub.List(s.ctx, q, nil) {
			s.ok(err)
			listed[in.ID] = in.Status
		}
	}
	s.audit.locked(func() {
		for id, r := range s.audit.records {
			if in := r.head.Instance; listed[id] != in.Status && !ids.IsHubRecord(id) {
				s.failf(id, "it is listed as %q, and is %q", listed[id], in.Status)
			}
		}
	})
	// A repair would hide what was lost.
	for _, e := range s.trace.logs.FilterFieldKey("problem").All() {
		s.failf(fmt.Sprint(e.ContextMap()["instance"]), "a maintenance job has found: %s", e.ContextMap()["problem"])
	}
}

func (s *sim) doctor(hub *taskhub.Hub, q tracking.Query) {
	_, err := hub.Doctor(s.ctx, &taskhub.DoctorOptions{Query: q, OnProblem: func(p taskhub.Problem) {
		s.failf(p.InstanceID, "the doctor finds: %s", p.Text)
	}})
	s.ok(err)
}

// purgeAll ends with copies of old messages, which must bring nothing back.
func (s *sim) purgeAll() {
	hub := s.anyProcess()
	_, err := hub.PurgeAll(s.ctx, tracking.Query{}, nil)
	s.ok(err)
	for _, key := range entityKeys {
		s.ok(hub.Purge(s.ctx, string(Book.Key(key)), &taskhub.PurgeOptions{EntityState: true}))
	}
	if s.Resets {
		s.ok(hub.Purge(s.ctx, string(ledgerLock), nil))
	}
	s.mu.Lock()
	sent := slices.Clone(s.sent)
	s.mu.Unlock()
	for i := 0; i < min(len(sent), 50); i++ {
		s.resend(sent[s.dice.below(len(sent))])
	}
	s.rest()
	s.ok(s.insist("-", "see to the dead letters", s.retryConvicts))
	s.audit.locked(func() {
		for id, r := range s.audit.records {
			// The record of a limit's key or of a deleted schedule stays for a day, and checkEmpty looks for it.
			if r.head.Instance.Status != "" && !ids.IsHubRecord(id) {
				s.failf(id, "purge: the instance is still there, or is back")
			}
		}
	})
}

// checkEmpty runs once the window has passed. The hub's own jobs must then have removed what crashes have left.
func (s *sim) checkEmpty() {
	s.until(func() bool {
		var jobs []taskhub.Job
		s.ok(s.insist("-", "list the jobs", func(ctx context.Context, h *taskhub.Hub) (err error) {
			jobs, err = h.Jobs(ctx, nil)
			return err
		}))
		return !slices.ContainsFunc(jobs, func(j taskhub.Job) bool {
			return j.Running != nil || (!j.NextAt.IsZero() && j.NextAt.Before(time.Now().Add(time.Minute)))
		})
	})
	for b, err := range storage.ListBlobs(s.ctx, s.raw.Blobs, "") {
		s.ok(err)
		if presence.IsBlobName(b.Name) {
			continue
		}
		owner, _, _ := storage.BlobOwner(b.Name)
		s.failf(owner.InstanceID, "purge: blob %s is left", b.Name)
	}
	var known []string
	s.audit.locked(func() { known = slices.Collect(maps.Keys(s.audit.records)) })
	for _, id := range known {
		head, err := s.raw.Instances().Head(s.ctx, id)
		s.ok(err)
		if head.Revision != "" {
			s.failf(id, "purge: its record is left: %s", head.State.Text())
		}
		if s.raw.Tracking != nil {
			row, err := s.raw.Tracking.Row(s.ctx, id)
			s.ok(err)
			if row.Revision != "" {
				s.failf(id, "purge: its row is left, with stub=%v", row.Stub)
			}
		}
	}
}
