package azure

import (
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

type hubSample struct {
	Name                         string
	MessagesSent                 []struct{ Queue, Text string }
	HistoryTable, InstancesTable []tableRow
	Blobs                        []blobSample
}

// overwrite writes rows as the framework does, whatever is there.
func (b *bed) overwrite(t table, mode aztables.UpdateMode, rows ...tableRow) {
	b.Helper()
	for _, row := range rows {
		must(t.client.UpsertEntity(b.ctx(), encode(row), &aztables.UpsertEntityOptions{UpdateMode: mode}))(b)
	}
}

// dtfxHub makes the hub one that the framework has written.
func (b *bed) dtfxHub(samples ...hubSample) *hub {
	b.Helper()
	h := b.raw(nil)
	for p := range 4 {
		must(h.partitions.transact(b.ctx(), []write{upsert(newRow(emptyKey, h.queueName(storage.Control(p))))}))(b)
	}
	for _, s := range samples {
		b.overwrite(h.history, aztables.UpdateModeReplace, s.HistoryTable...)
		b.overwrite(h.instances, aztables.UpdateModeReplace, s.InstancesTable...)
		for _, blob := range s.Blobs {
			ok(b, blobs{h}.Put(b.ctx(), storage.Blob(blob)))
		}
	}
	return h
}

// enqueue sends a message of the framework's to the queue of its instance.
func (b *bed) enqueue(h *hub, id, text string) {
	b.Helper()
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(id))
	q := storage.Control(int(hash.Sum32() % 4))
	must(queues{h}.Send(b.ctx(), []storage.Outgoing{{Queue: q, Body: []byte(text)}}))(b)
}

func (b *bed) message(name string) string {
	all := sample[cases[struct{ Name, Text string }]](b, "messages").Cases
	return all[slices.IndexFunc(all, func(c struct{ Name, Text string }) bool { return c.Name == name })].Text
}

func (b *bed) statusRow(name string) (tableRow, []blobSample) {
	type rowSample struct {
		Name   string
		Entity tableRow
	}
	file := sample[struct {
		Cases []rowSample
		Blobs []blobSample
	}](b, "status-rows")
	return file.Cases[slices.IndexFunc(file.Cases, func(c rowSample) bool { return c.Name == name })].Entity, file.Blobs
}

func readOnly(t testing.TB) azurite.Hook {
	return func(r azurite.Request, do func() error) error {
		if r.Write {
			t.Errorf("a reader made a %s on %s", r.Op, r.Resource)
		}
		return do()
	}
}

func TestTheFrameworksHubIsListedReadAndPurged(t *testing.T) {
	inBed(t, func(b *bed) {
		h := b.dtfxHub(sample[cases[hubSample]](b, "hubs").Cases...)
		hub := b.client(readOnly(b))
		want := map[string]history.Status{
			"seq-1":                              history.Completed,
			"19c46cbfc1c14df29e709187363017b5:2": history.Completed,
			"mixed/1":                            history.Completed,
			"mixed/1-bad":                        history.Failed,
			"term-1":                             history.Terminated,
			"term-2":                             history.Terminated,
			"loop-1":                             history.Completed,
			"rewind-1":                           history.Completed,
			"big/1 x":                            history.Completed,
			"from-entity-7":                      history.Completed,
			"locker-1":                           history.Completed,
		}
		same(b, "listing", b.list(hub, tracking.Query{}), want)
		entities := tracking.Query{IDPrefix: "@"}
		wantEntities := map[string]history.Status{"@counter@k": history.Running, "@counter@k2": history.Running}
		same(b, "entities", b.list(hub, entities), wantEntities)
		byTag := tracking.Query{IDPrefix: "mixed/", Tags: map[string]string{"team": "sales"}}
		same(b, "listing by tag", len(b.list(hub, byTag)), 2)
		lengths := map[string]int{}
		for listed, err := range hub.List(b.ctx(), tracking.Query{}, nil) {
			ok(b, err)
			in := must(hub.Status(b.ctx(), listed.ID, nil))(b)
			// Parents and failures are only in the history.
			in.Parent = nil
			in.Failure = nil
			listed.Failure = nil
			same(b, "status against the listing", in, listed)
			for _, err := range hub.History(b.ctx(), in.ID, nil) {
				ok(b, err)
				lengths[in.ID]++
			}
		}
		for id, length := range map[string]int{"seq-1": 16, "loop-1": 5, "term-2": 0, "rewind-1": 16} {
			same(b, "length of the history of "+id, lengths[id], length)
		}
		same(b, "result", b.result(hub, "seq-1"), greetings)
		same(b, "length of a large result", len(b.result(hub, "big/1 x")), 70_000)
		bad := must(hub.Status(b.ctx(), "mixed/1-bad", nil))(b)
		same(b, "a failed child", bad.Parent.InstanceID+": "+bad.Failure.Message, "mixed/1: bad Tokyo")
		_, err := taskhub.Find(hub, Waiter, "term-1").Result(b.ctx())
		refused(b, err, task.ErrTerminated, "stop")

		// These belong to IDs that only start like one that is purged.
		neighbours := []string{
			"big/1 x/y/message-1.json.gz",
			"big/1 x/message-y/message-1.json.gz",
			"big/1 x0/message-1.json.gz",
			"big^01 x0/history-1.json.gz",
		}
		for _, name := range neighbours {
			ok(b, blobs{h}.Put(b.ctx(), storage.Blob{Name: name}))
		}
		hub = b.client(nil)
		_, err = taskhub.Start(b.ctx(), hub, Waiter, "", &taskhub.StartOptions{ID: "term-2"})
		refused(b, err, taskhub.ErrExists)
		ok(b, hub.Purge(b.ctx(), "mixed/1", &taskhub.PurgeOptions{Recursive: true}))
		same(b, "purged by filter", must(hub.PurgeAll(b.ctx(), tracking.Query{}, nil))(b), len(want)-3)
		same(b, "blobs", b.blobs(), slices.Sorted(slices.Values(neighbours)))
		for _, name := range neighbours {
			ok(b, blobs{h}.Delete(b.ctx(), name))
		}
		for id := range maps.Keys(b.list(hub, entities)) {
			refused(b, hub.Purge(b.ctx(), id, nil), taskhub.ErrLive)
			ok(b, errors.Join(hub.Terminate(b.ctx(), id, "", nil), hub.Purge(b.ctx(), id, nil)))
		}
		// The tombstones guard against the requests to terminate, which are still queued.
		b.wantEmpty("@counter@k", "@counter@k2")
	})
}

func TestPurgeOfTheFrameworksInstanceCanBeCutOffAnywhere(t *testing.T) {
	inBed(t, func(b *bed) {
		all := sample[cases[hubSample]](b, "hubs").Cases
		b.account.SetFaults(azurite.Faults{})
		for n := 0; ; n++ {
			b.dtfxHub(all[2], all[5])
			writes := 0
			dying := b.client(func(r azurite.Request, do func() error) error {
				if r.Write {
					writes++
				}
				if writes > n {
					return errors.New("dead")
				}
				return do()
			})
			err := errors.Join(dying.Purge(b.ctx(), "term-2", nil), dying.Purge(b.ctx(), "big/1 x", nil))
			must(b.client(nil).PurgeAll(b.ctx(), tracking.Query{}, nil))(b)
			b.wantEmpty()
			if err == nil {
				return // The purges needed no more than n writes.
			}
		}
	})
}

const ProcessOrder = task.Orchestration[string, string]("ProcessOrder")

// pendingRow is what the framework's client writes after the start message of the samples.
func (b *bed) pendingRow(execution string) tableRow {
	row, _ := b.statusRow("pending-scheduled")
	delete(row, "ScheduledStartTime")
	delete(row, "ScheduledStartTime@odata.type")
	row.setText("PartitionKey", "order^042")
	row.setText("Name", "ProcessOrder")
	row.setText("Input", `"Zürich <a&b> 😀"`)
	row.setText("ExecutionId", execution)
	row.setTime("CreatedTime", time.Now())
	return row
}

func TestTheFrameworksClientDrivesOurHub(t *testing.T) {
	const id, first, text = "order/42", "b6d99f43f40af60b0fac22ff54f6902e", "Zürich <a&b> 😀"
	inBed(t, func(b *bed) {
		ProcessOrder.Register(b.reg, func(ctx *task.Context, s string) (string, error) {
			answer, err := Approve.Wait(ctx).Await()
			return s + answer, err
		})
		h := b.raw(nil)
		client := b.client(nil)
		start := func(execution string) {
			renumber := strings.NewReplacer(first, execution, "ca61116d", ids.Derive(execution)[:8])
			b.enqueue(h, id, renumber.Replace(b.message("ExecutionStarted")))
		}
		announce := func(execution string) {
			b.overwrite(h.instances, aztables.UpdateModeReplace, b.pendingRow(execution))
		}
		state := func() string {
			b.awaitEmptyQueues()
			in := must(client.Status(b.ctx(), id, nil))(b)
			row := must(h.instances.get(b.ctx(), "order^042", ""))(b)
			ours := in.ExecutionID + " " + string(in.Status)
			same(b, "their view", row.text("ExecutionId")+" "+row.text("RuntimeStatus"), ours)
			return ours
		}

		// The event overtakes the start, the start its row, and every message comes twice.
		hub := b.worker()
		b.account.SetFaults(azurite.Faults{Pages: true, Reorder: true, Duplicate: true})
		b.enqueue(h, id, b.message("EventRaised"))
		start(first)
		time.Sleep(15 * time.Second)
		announce(first)
		same(b, "result", b.result(client, id), text+text)
		same(b, "state", state(), first+" Completed")
		b.account.SetFaults(azurite.Faults{})

		start("unannounced")
		same(b, "state after a start that its client never finished", state(), first+" Completed")

		ok(b, hub.Close())
		start("second")
		announce("second")
		_, err := taskhub.Start(b.ctx(), client, Waiter, "", &taskhub.StartOptions{ID: id, IfExists: taskhub.Replace})
		refused(b, err, taskhub.ErrExists, "Pending")
		b.worker()
		same(b, "state after the ID was reused", state(), "second Running")
		b.enqueue(h, id, b.message("ExecutionSuspended"))
		same(b, "state after a suspend", state(), "second Suspended")
		b.enqueue(h, id, b.message("ExecutionResumed"))
		same(b, "state after a resume", state(), "second Running")

		start("third")
		time.Sleep(15 * time.Second)
		announce("third")
		same(b, "state after a start over a live instance", state(), "second Running")
		b.enqueue(h, id, b.message("ExecutionTerminated"))
		start("at once")
		announce("at once")
		same(b, "state after a start right behind a terminate", state(), "at once Running")
		b.enqueue(h, id, strings.Replace(b.message("ExecutionTerminated"), "81a67d85", "00000001", 1))
		same(b, "state", state(), "at once Terminated")

		start("fourth")
		announce("fourth")
		ok(b, b.client(nil).Purge(b.ctx(), id, nil))
		same(b, "state after the run before was purged", state(), "fourth Running")
		info := must(client.Info(b.ctx(), nil))(b)
		same(b, "dead letters, which are the two starts that did not run", info.DeadLetters, 2)

		// A row whose start never comes does not take the ID for good.
		ok(b, client.Terminate(b.ctx(), id, "", nil))
		b.awaitEmptyQueues()
		announce("lost")
		ok(b, client.Purge(b.ctx(), id, nil))
		refused(b, client.Purge(b.ctx(), id, nil), taskhub.ErrLive)
		time.Sleep(2 * time.Minute)
		ok(b, client.Purge(b.ctx(), id, nil))
		b.start(client, Waiter, id, "")
	})
}

func TestTheFrameworksLargeStartsRun(t *testing.T) {
	inBed(t, func(b *bed) {
		task.Orchestration[string, string]("Big").Register(b.reg, func(ctx *task.Context, s string) (string, error) {
			_, err := Approve.Wait(ctx).Await()
			return s, err
		})
		inMessage, stored := b.statusRow("pending-input-in-message-blob")
		inProperty, _ := b.statusRow("pending-input-in-property-blob")
		h := b.dtfxHub(hubSample{InstancesTable: []tableRow{inMessage, inProperty}, Blobs: stored})
		wrapper := fmt.Sprintf(`{"ActivityId":%q,"TaskMessage":null,"CompressedBlobName":%q}`, noGUID, stored[0].Name)
		b.enqueue(h, "big/1 x", wrapper)
		client := b.client(nil)
		sizes := map[string]int{"big/1 x": 70_000, "mid-Tokyo": 35_000}
		for in, err := range client.List(b.ctx(), tracking.Query{}, nil) {
			ok(b, err)
			same(b, "size of the listed input", len(in.Input.Text()), sizes[in.ID]+2)
		}
		ok(b, b.worker().Close())
		hub := b.worker()
		b.awaitEmptyQueues()
		ok(b, hub.Close()) // The next worker replays when the message's blob is gone.
		hub = b.worker()
		for id, size := range sizes {
			ok(b, taskhub.Raise(b.ctx(), hub, id, Approve, "", nil))
			same(b, "size of the result", len(b.result(hub, id)), size)
			b.awaitEmptyQueues()
			ok(b, hub.Purge(b.ctx(), id, nil))
		}
		b.wantEmpty("big^01 x", "mid-Tokyo")
	})
}

func TestTerminatingTheFrameworksPendingInstanceSticks(t *testing.T) {
	inBed(t, func(b *bed) {
		ProcessOrder.Register(b.reg, func(*task.Context, string) (string, error) {
			b.Error("it ran")
			return "", nil
		})
		h := b.dtfxHub(hubSample{InstancesTable: []tableRow{b.pendingRow("b6d99f43f40af60b0fac22ff54f6902e")}})
		b.enqueue(h, "order/42", b.message("ExecutionStarted"))
		client := b.client(nil)
		_, err := taskhub.Start(b.ctx(), client, Waiter, "", &taskhub.StartOptions{ID: "order/42"})
		refused(b, err, taskhub.ErrExists, "ProcessOrder")
		ok(b, client.Terminate(b.ctx(), "order/42", "", nil))
		b.worker()
		b.awaitEmptyQueues()
		same(b, "listing", b.list(client, tracking.Query{}), map[string]history.Status{"order/42": history.Terminated})
	})
}

func TestOurWorkerTakesOverFromTheFrameworks(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		// The framework's worker stopped after its second episode, with the second result in the queue.
		s := sample[cases[hubSample]](b, "hubs").Cases[0]
		s.HistoryTable = append(s.HistoryTable[:8], s.HistoryTable[16])
		s.InstancesTable[0].setText("RuntimeStatus", "Pending") // Its write of the status row was lost.
		h := b.dtfxHub(s)
		for _, m := range []int{0, 2, 4} {
			b.enqueue(h, "seq-1", s.MessagesSent[m].Text)
		}
		same(b, "status", must(b.client(nil).Status(b.ctx(), "seq-1", nil))(b).Status, history.Running)
		hub := b.worker()
		same(b, "result", b.result(hub, "seq-1"), greetings)
		b.awaitEmptyQueues()
		same(b, "listing", b.list(hub, tracking.Query{}), map[string]history.Status{"seq-1": history.Completed})
		same(b, "rows", len(b.rows(h.history)), 17)
	})
}

func TestReplacingTheFrameworksInstanceRemovesItsStaleRows(t *testing.T) {
	inBed(t, func(b *bed) {
		h := b.dtfxHub(sample[cases[hubSample]](b, "hubs").Cases[3])
		replace := &taskhub.StartOptions{ID: "loop-1", IfExists: taskhub.Replace}
		must(taskhub.Start(b.ctx(), b.client(nil), Waiter, "", replace))(b)
		same(b, "rows, which are the sentinel", len(b.rows(h.history)), 1)
	})
}

func TestRecursivePurgeSparesALaterUserOfAChildsID(t *testing.T) {
	inBed(t, func(b *bed) {
		b.dtfxHub(sample[cases[hubSample]](b, "hubs").Cases[1])
		hub := b.client(nil)
		replace := &taskhub.StartOptions{ID: "mixed/1-bad", IfExists: taskhub.Replace}
		must(taskhub.Start(b.ctx(), hub, Waiter, "", replace))(b)
		ok(b, hub.Terminate(b.ctx(), "mixed/1-bad", "", nil))
		ok(b, hub.Purge(b.ctx(), "mixed/1", &taskhub.PurgeOptions{Recursive: true}))
		same(b, "listing", b.list(hub, tracking.Query{}), map[string]history.Status{"mixed/1-bad": history.Terminated})
	})
}

func TestTheFrameworksInstancesWithoutTheirBlobsCanBeListedAndPurged(t *testing.T) {
	inBed(t, func(b *bed) {
		s := sample[cases[hubSample]](b, "hubs").Cases[0]
		s.HistoryTable[1].setBlob("Tags", "seq-1/history-gone")
		pending, _ := b.statusRow("pending-input-in-message-blob")
		b.dtfxHub(s, hubSample{InstancesTable: []tableRow{pending}})
		hub := b.client(nil)
		want := map[string]history.Status{"seq-1": history.Completed, "big/1 x": history.Pending}
		same(b, "listing", b.list(hub, tracking.Query{}), want)
		ok(b, hub.Terminate(b.ctx(), "big/1 x", "", nil))
		same(b, "purged", must(hub.PurgeAll(b.ctx(), tracking.Query{}, nil))(b), 2)
		b.wantEmpty("big^01 x")
	})
}

func TestTheFrameworksEntitiesAreLeftAlone(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		h := b.dtfxHub(sample[cases[hubSample]](b, "hubs").Cases[6])
		before := b.rows(h.history)
		hub := b.worker()
		ok(b, taskhub.DeleteEntity(b.ctx(), hub, task.Entity[int]("counter").Key("k"), nil))
		b.awaitEmptyQueues()
		same(b, "dead letters", must(hub.Info(b.ctx(), nil))(b).DeadLetters, 1)
		same(b, "rows", b.rows(h.history), before)
	})
}

func TestTheFrameworksSuspendedInstanceStaysSoUntilResumed(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		s := sample[cases[hubSample]](b, "hubs").Cases[1]
		row, _ := b.statusRow("suspended")
		rows := slices.DeleteFunc(s.HistoryTable, func(r tableRow) bool {
			position, isEvent := positionOf(r)
			return r.partitionKey() != "mixed^01" || (isEvent && position >= 30)
		})
		b.dtfxHub(hubSample{HistoryTable: rows, InstancesTable: []tableRow{row}})
		hub := b.worker()
		ok(b, taskhub.Raise(b.ctx(), hub, "mixed/1", Approve, "", nil))
		b.awaitEmptyQueues()
		in := must(hub.Status(b.ctx(), "mixed/1", nil))(b)
		same(b, "status", fmt.Sprint(in.Status, in.Stalled, in.CustomStatus.Text()), `Suspended"waiting"`)
		same(b, "listing", len(b.list(hub, tracking.Query{Statuses: []history.Status{history.Suspended}})), 1)
		ok(b, hub.Resume(b.ctx(), "mixed/1", "", nil))
		time.Sleep(time.Second)
		same(b, "resumed", must(hub.Status(b.ctx(), "mixed/1", nil))(b).Status, history.Running)
	})
}

func TestOurClientFollowsTheFrameworksWorker(t *testing.T) {
	inBed(t, func(b *bed) {
		h := b.dtfxHub()
		hub := b.client(nil)
		run := b.start(hub, Sequence, "seq-1", "Tokyo")
		execution := must(hub.Status(b.ctx(), "seq-1", nil))(b).ExecutionID
		time.AfterFunc(time.Minute, func() {
			s := sample[cases[hubSample]](b, "hubs").Cases[0]
			for _, row := range slices.Concat(s.HistoryTable, s.InstancesTable) {
				row.setText("ExecutionId", execution)
			}
			b.overwrite(h.history, aztables.UpdateModeMerge, s.HistoryTable...)
			b.overwrite(h.instances, aztables.UpdateModeMerge, s.InstancesTable...)
		})
		same(b, "result", must(run.Result(b.ctx()))(b), greetings)
		time.Sleep(time.Second)
		for listed, err := range hub.List(b.ctx(), tracking.Query{}, nil) {
			same(b, "listed instance", listed, must(hub.Status(b.ctx(), "seq-1", nil))(b))
			ok(b, err)
		}
		ok(b, hub.Purge(b.ctx(), "seq-1", nil))
		b.wantEmpty()
	})
}

func TestPartitionCountComesFromTheBlobWithoutATable(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		h := b.raw(nil)
		ok(b, errors.Join(h.partitions.drop(b.ctx()), createContainer(b.ctx(), h.container(blobLeases))))
		time.Sleep(time.Minute)
		for _, blob := range sample[cases[resourceSample]](b, "resources").Cases[2].Blobs[1:] {
			client := h.container(blobLeases).NewBlockBlobClient(blob.Name)
			must(client.Upload(b.ctx(), reader([]byte(blob.Text)), nil))(b)
		}
		info := must(b.client(readOnly(b)).Info(b.ctx(), nil))(b)
		same(b, "hub", fmt.Sprint(info.Name, len(info.Partitions), info.CreatedAt.Year()), "OrdersHub2 2026")

		hub := b.worker()
		b.start(hub, Sequence, "a", "Tokyo")
		same(b, "result", b.result(hub, "a"), greetings)
		ok(b, hub.Delete(b.ctx(), nil))
		_, err := b.open(storeOf(b.account, nil), taskhub.Options{MustExist: true})
		refused(b, err, taskhub.ErrNoHub)
	})
}

func TestBlobNamesInStoredDataStayInTheContainer(t *testing.T) {
	inBed(t, func(b *bed) {
		row, _ := b.statusRow("completed")
		row.setText("Input", "https://elsewhere.invalid/other/secret")
		row.setText("Output", "https://elsewhere.invalid/ordershub-largemessages/../other/secret")
		b.dtfxHub(hubSample{InstancesTable: []tableRow{row}})
		isOpen := false // Opening reads whether the hub is encrypted.
		hub := b.client(func(r azurite.Request, do func() error) error {
			if isOpen && r.Op == "blob get" {
				b.Errorf("a %s was made", r.Op)
			}
			return do()
		})
		isOpen = true
		_, err := hub.Status(b.ctx(), "seq-1", nil)
		refused(b, err, tracking.ErrCorrupt, "container")
	})
}
