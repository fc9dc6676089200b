package azure

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// noise returns text that compresses badly.
func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return base64.StdEncoding.EncodeToString(data)[:size]
}

// execution returns a change that replaces a history by n events, the first with a blob of its own.
func execution(v tracking.Revision, name string, n int) tracking.Change {
	in := tracking.Instance{ID: "it's", Incarnation: "i", ExecutionID: name, Status: history.Running}
	c := tracking.Change{Head: tracking.Head{Revision: v, Length: n, Instance: in}}
	for i := range n {
		failure := &history.Failure{Type: name}
		c.Events = append(c.Events, history.Event{Kind: history.TaskFailed, Step: i, Failure: failure})
	}
	c.Events[0].Failure.Message = strings.Repeat("x", columnUnits)
	c.Seen = []tracking.Seen{{MessageID: name, Stamp: time.Unix(1, 0)}}
	return c
}

// fault is a way for a request to fail.
type fault struct {
	name string
	// lands says that the request takes effect all the same, and fatal that every later request fails too.
	lands, fatal bool
}

// at returns a hook that fails the nth request after the hub has been opened. It counts those requests in calls.
func (f fault) at(n int64, calls *atomic.Int64) azurite.Hook {
	return func(r azurite.Request, do func() error) error {
		isFirstListing := r.Op == "blob list" && calls.Load() == 0
		opensHub := r.Resource == "ordershubpartitions" || r.Op == "queue properties" || isFirstListing
		if opensHub {
			return do()
		}
		call := calls.Add(1)
		if call < n || (call > n && !f.fatal) {
			return do()
		}
		if call == n && f.lands {
			_ = do()
		}
		return azurite.ErrInside
	}
}

func TestLargeCommitIsWholeOrAbsentWhereverItFails(t *testing.T) {
	for _, f := range []fault{
		{name: "busy"},
		{name: "lost reply", lands: true},
		{name: "crash before", fatal: true},
		{name: "crash after", lands: true, fatal: true},
	} {
		t.Run(f.name, func(t *testing.T) {
			inBed(t, func(b *bed) {
				b.account.SetFaults(azurite.Faults{})
				store := trackingStore{b.raw(nil)}
				for n := int64(1); ; n++ {
					requests := b.checkCommitWithFault(store, f, n)
					if requests < n {
						return // The commit has ended before the fault.
					}
				}
			})
		})
	}
}

// checkCommitWithFault replaces a long history, with a fault at the nth request, and checks what is left. It returns
// the number of requests that the commit made.
func (b *bed) checkCommitWithFault(store trackingStore, f fault, n int64) int64 {
	before := execution("", "old", 230)
	after := execution(must(store.Commit(b.ctx(), "it's", before))(b), "new", 110)
	var calls atomic.Int64
	_, err := trackingStore{b.raw(f.at(n, &calls))}.Commit(b.ctx(), "it's", after)
	if !f.fatal {
		ok(b, err)
	}

	head := must(store.Head(b.ctx(), "it's"))(b)
	committed := err == nil || head.Instance.ExecutionID != "old"
	want := before
	if committed {
		want = after
	}
	record := must(store.Load(b.ctx(), "it's"))(b)
	same(b, fmt.Sprint("history after a fault at request ", n), record.History, want.Events)
	same(b, "whether the seen set has moved with it", len(record.Seen) == 2, committed)
	same(b, "rows", len(b.rows(store.history)), len(want.Events)+len(record.Seen)+1)
	if committed {
		same(b, "blobs", len(b.blobs()), 1)
	}

	ok(b, store.Delete(b.ctx(), "it's", record.Head.Revision))
	// A commit that never happened leaves its blobs to the purge.
	for _, name := range b.blobs() {
		ok(b, blobs(store).Delete(b.ctx(), name))
	}
	b.wantEmpty()
	return calls.Load()
}

func TestCommitOnAnUnfinishedOneFinishesItFirst(t *testing.T) {
	inBed(t, func(b *bed) {
		var transactions atomic.Int64
		_, err := trackingStore{b.raw(func(r azurite.Request, do func() error) error {
			if r.Resource != "ordershubhistory" || !r.Write {
				return do()
			}
			count := transactions.Add(1)
			if count > 3 {
				return errors.New("dead")
			}
			return do()
		})}.Commit(b.ctx(), "it's", execution("", "x", 250))
		refused(b, err, nil, "503")

		store := trackingStore{b.raw(nil)}
		head := must(store.Head(b.ctx(), "it's"))(b)
		c := tracking.Change{Head: head, Events: []history.Event{{Kind: history.EventRaised}}}
		c.Head.Length++
		must(store.Commit(b.ctx(), "it's", c))(b)
		want := slices.Concat(execution("", "x", 250).Events, c.Events)
		same(b, "history", must(store.Load(b.ctx(), "it's"))(b).History, want)
	})
}

// Between two pages of a load, another process commits.
func TestLoadOverManyPagesSeesOneState(t *testing.T) {
	inBed(t, func(b *bed) {
		b.account.SetFaults(azurite.Faults{})
		store := trackingStore{b.raw(nil)}
		first := execution("", "old", 1010)
		first.Events[0] = first.Events[1] // A blob that has gone would give the change away.
		v := must(store.Commit(b.ctx(), "it's", first))(b)
		loadAround := func(c tracking.Change) tracking.Record {
			queries := 0
			return must(trackingStore{b.raw(func(r azurite.Request, do func() error) error {
				if r.Op == "table query" && r.Resource == "ordershubhistory" {
					queries++
					if queries == 3 {
						v = must(store.Commit(b.ctx(), "it's", c))(b)
					}
				}
				return do()
			})}.Load(b.ctx(), "it's"))(b)
		}

		appended := tracking.Change{Head: first.Head, Events: first.Events[1:3]}
		appended.Seen = []tracking.Seen{{MessageID: "later"}}
		appended.Head.Revision = v
		appended.Head.Length = 1012
		record := loadAround(appended)
		same(b, "events and seen IDs as they were before", []int{len(record.History), len(record.Seen)}, []int{1010, 1})

		replaced := execution(v, "new", 1012)
		same(b, "history", loadAround(replaced).History, replaced.Events)
	})
}

func TestSeenSetIsPackedIntoFewRows(t *testing.T) {
	inBed(t, func(b *bed) {
		store := trackingStore{b.raw(nil)}
		var c tracking.Change
		var want []string
		for n, size := range append(slices.Repeat([]int{1}, 70), 1000, 1) {
			c.Seen = nil
			for i := range size {
				want = append(want, fmt.Sprint(n, "-", i))
				c.Seen = append(c.Seen, tracking.Seen{MessageID: fmt.Sprint(n, "-", i)})
			}
			c.Head.Revision = must(store.Commit(b.ctx(), "a", c))(b)
		}
		var got []string
		for _, s := range must(store.Load(b.ctx(), "a"))(b).Seen {
			got = append(got, s.MessageID)
		}
		same(b, "seen IDs", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
		same(b, "rows", len(b.rows(store.history)), 8)
	})
}

func TestDamagedHistoryIsReportedAndCanBePurged(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		hub := b.worker()
		h := b.raw(nil)
		b.start(hub, Waiter, "a", "")
		b.awaitEmptyQueues()
		ok(b, errors.Join(hub.Close(), h.history.delete(b.ctx(), "a", eventKey(1), "*")))
		hub = b.client(nil)
		for _, err := range hub.History(b.ctx(), "a", nil) {
			refused(b, err, tracking.ErrCorrupt, "2 rows")
		}
		ok(b, errors.Join(hub.Terminate(b.ctx(), "a", "", nil), hub.Purge(b.ctx(), "a", nil)))
		b.wantEmpty()
	})
}

func TestLargeTagsAndErrorsWorkAndLeaveNothing(t *testing.T) {
	const Nested = task.Orchestration[int, int]("Nested")
	inBed(t, func(b *bed) {
		Greet.Register(b.reg, func(context.Context, string) (string, error) {
			return "", errors.New(noise(0, 100<<10))
		})
		Nested.Register(b.reg, func(ctx *task.Context, n int) (int, error) {
			if n < 0 { // The first executions only fail an activity.
				_, _ = Greet.Call(ctx, "").Await()
				return Nested.ContinueAsNew(ctx, n+1)
			}
			if n == 0 && ctx.InstanceID() == "a" {
				_, _ = Approve.Wait(ctx).Await()
			}
			failure := &task.Failure{Type: "Huge", Message: noise(1, 120<<10)}
			for i := range byte(5) {
				failure = &task.Failure{
					Type:    "Huge",
					Message: noise(2+i, 120<<10),
					Stack:   noise(20+i, 120<<10),
					Cause:   failure,
				}
			}
			return 0, failure
		})
		hub := b.worker()
		tags := map[string]string{
			"noise":   noise(9, limit.TagBytes/2),
			"escaped": strings.Repeat("<\x01", limit.TagBytes/5),
		}
		run := must(taskhub.Start(b.ctx(), hub, Nested, -4, &taskhub.StartOptions{ID: "a", Tags: tags}))(b)
		b.awaitEmptyQueues()
		same(b, "blobs after continue-as-new, which are the tags of one start", len(b.blobs()), 1)
		byTag := b.list(hub, tracking.Query{Tags: tags})
		same(b, "listing by tag", byTag, map[string]history.Status{"a": history.Running})

		ok(b, taskhub.Raise(b.ctx(), hub, "a", Approve, "", nil))
		_, err := run.Result(b.ctx())
		failure, _ := errors.AsType[*task.Failure](err)
		b.awaitEmptyQueues()
		client := b.client(nil)
		page := must(client.ListPage(b.ctx(), tracking.Query{}, nil))(b)
		for len(page.Instances) == 0 {
			page = must(client.ListPage(b.ctx(), tracking.Query{}, &taskhub.ListOptions{Token: page.Next}))(b)
		}
		for _, in := range append(page.Instances, must(client.Status(b.ctx(), "a", nil))(b)) {
			got := string(encode(in.Failure))
			same(b, "whether the failure came back", len(got) > 1<<20 && got == string(encode(failure)), true)
			same(b, "whether the tags came back", in.Tags["noise"] == tags["noise"], true)
		}
		ok(b, client.Purge(b.ctx(), "a", nil))
		b.wantEmpty()
	})
}
