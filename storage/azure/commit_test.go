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
	c := tracking.Change{Head: tracking.Head{
		Revision: v, Length: n, Instance: tracking.Instance{ID: "it's", Incarnation: "i", ExecutionID: name, Status: history.Running},
	}}
	for i := range n {
		c.Events = append(c.Events, history.Event{Kind: history.TaskFailed, Step: i, Failure: &history.Failure{Type: name}})
	}
	c.Events[0].Failure.Message = strings.Repeat("x", columnUnits)
	c.Seen = []tracking.Seen{{MessageID: name, Stamp: time.Unix(1, 0)}}
	return c
}

func TestLargeCommitIsWholeOrAbsentWhereverItFails(t *testing.T) {
	for _, f := range []struct {
		name         string
		lands, fatal bool
	}{{"busy", false, false}, {"lost reply", true, false}, {"crash before", false, true}, {"crash after", true, true}} {
		t.Run(f.name, func(t *testing.T) {
			inBed(t, func(b *bed) {
				b.account.Play(azurite.Mischief{})
				store := trackingStore{b.raw(nil)}
				for n, struck := int64(1), true; struck; n++ {
					before := execution("", "old", 230)
					after := execution(must(store.Commit(b.ctx(), "it's", before))(b), "new", 110)
					var calls atomic.Int64
					_, err := trackingStore{b.raw(func(r azurite.Request, do func() error) error {
						if r.Resource == "ordershubpartitions" || r.Op == "queue properties" || (r.Op == "blob list" && calls.Load() == 0) {
							return do() // it is opening the hub
						}
						if call := calls.Add(1); call < n || (call > n && !f.fatal) {
							return do()
						} else if call == n && f.lands {
							_ = do()
						}
						return azurite.ErrInside
					})}.Commit(b.ctx(), "it's", after)
					struck = calls.Load() >= n
					if !f.fatal {
						ok(b, err)
					}

					want, head := after, must(store.Head(b.ctx(), "it's"))(b)
					if err != nil && head.Instance.ExecutionID == "old" {
						want = before
					}
					record := must(store.Load(b.ctx(), "it's"))(b)
					same(b, fmt.Sprint("history after a fault at request ", n), record.History, want.Events)
					same(b, "whether the seen set has moved with it", len(record.Seen) == 2, want.Head.Length == 110)
					same(b, "rows", len(b.rows(store.history)), len(want.Events)+len(record.Seen)+1)
					if want.Head.Length == 110 {
						same(b, "blobs", len(b.blobs()), 1)
					}
					ok(b, store.Delete(b.ctx(), "it's", record.Head.Revision))
					for _, name := range b.blobs() { // a commit that never happened leaves these to the purge
						ok(b, blobs(store).Delete(b.ctx(), name))
					}
					b.wantEmpty()
				}
			})
		})
	}
}

func TestCommitOnAnUnfinishedOneFinishesItFirst(t *testing.T) {
	inBed(t, func(b *bed) {
		var transactions atomic.Int64
		_, err := trackingStore{b.raw(func(r azurite.Request, do func() error) error {
			if r.Resource == "ordershubhistory" && r.Write && transactions.Add(1) > 3 {
				return errors.New("dead")
			}
			return do()
		})}.Commit(b.ctx(), "it's", execution("", "x", 250))
		refused(b, err, nil, "503")

		store := trackingStore{b.raw(nil)}
		c := tracking.Change{Head: must(store.Head(b.ctx(), "it's"))(b), Events: []history.Event{{Kind: history.EventRaised}}}
		c.Head.Length++
		must(store.Commit(b.ctx(), "it's", c))(b)
		same(b, "history", must(store.Load(b.ctx(), "it's"))(b).History, append(execution("", "x", 250).Events, c.Events...))
	})
}

// Between two pages of a load, another process commits.
func TestLoadOverManyPagesSeesOneState(t *testing.T) {
	inBed(t, func(b *bed) {
		b.account.Play(azurite.Mischief{})
		store := trackingStore{b.raw(nil)}
		first := execution("", "old", 1010)
		first.Events[0] = first.Events[1] // a blob that has gone would give the change away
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

		appended := tracking.Change{Head: first.Head, Events: first.Events[1:3], Seen: []tracking.Seen{{MessageID: "later"}}}
		appended.Head.Revision, appended.Head.Length = v, 1012
		record := loadAround(appended)
		same(b, "events and seen IDs as they were before", []int{len(record.History), len(record.Seen)}, []int{1010, 1})

		replaced := execution(v, "new", 1012)
		same(b, "history", loadAround(replaced).History, replaced.Events)
	})
}

func TestSeenSetIsPackedIntoFewRows(t *testing.T) {
	inBed(t, func(b *bed) {
		store, c := trackingStore{b.raw(nil)}, tracking.Change{}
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
		hub, h := b.worker(), b.raw(nil)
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
		Greet.Register(b.reg, func(context.Context, string) (string, error) { return "", errors.New(noise(0, 100<<10)) })
		Nested.Register(b.reg, func(ctx *task.Context, n int) (int, error) {
			if n < 0 { // first some executions that only fail an activity
				_, _ = Greet.Call(ctx, "").Await()
				return Nested.ContinueAsNew(ctx, n+1)
			}
			if n == 0 && ctx.InstanceID() == "a" {
				_, _ = Approve.Wait(ctx).Await()
			}
			failure := &task.Failure{Type: "Huge", Message: noise(1, 120<<10)}
			for i := range byte(5) {
				failure = &task.Failure{Type: "Huge", Message: noise(2+i, 120<<10), Stack: noise(20+i, 120<<10), Cause: failure}
			}
			return 0, failure
		})
		hub := b.worker()
		tags := map[string]string{"noise": noise(9, limit.TagBytes/2), "escaped": strings.Repeat("<\x01", limit.TagBytes/5)}
		run := must(taskhub.Start(b.ctx(), hub, Nested, -4, &taskhub.StartOptions{ID: "a", Tags: tags}))(b)
		b.awaitEmptyQueues()
		same(b, "blobs after continue-as-new, which are the tags of one start", len(b.blobs()), 1)
		same(b, "listing by tag", b.list(hub, tracking.Query{Tags: tags}), map[string]history.Status{"a": history.Running})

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
			same(b, "whether the failure and the tags came back", len(encode(in.Failure)) > 1<<20 && string(encode(in.Failure)) == string(encode(failure)) && in.Tags["noise"] == tags["noise"], true)
		}
		ok(b, client.Purge(b.ctx(), "a", nil))
		b.wantEmpty()
	})
}
