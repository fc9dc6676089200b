package azure

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (b *bed) moveToFile() (storage.Store, error) {
	to := sqlite.File(filepath.Join(b.TempDir(), "hub.db"))
	options := &taskhub.MoveOptions{Hub: taskhub.Options{Name: hubName, Logger: b.log}}
	_, err := taskhub.Move(b.ctx(), storeOf(b.account, nil), to, options)
	return to, err
}

func TestTheFrameworksHubCanBeMoved(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		// The framework's worker has stopped in the middle of the first instance, with a result in the queue.
		samples := sample[cases[hubSample]](b, "hubs").Cases
		running := &samples[0]
		running.HistoryTable = append(running.HistoryTable[:8], running.HistoryTable[16])
		running.InstancesTable[0].setText("RuntimeStatus", "Running")
		h := b.dtfxHub(samples...)
		b.enqueue(h, "seq-1", running.MessagesSent[4].Text)
		before := b.list(b.client(nil), tracking.Query{})

		to := must(b.moveToFile())(b)
		hub := must(b.open(to, taskhub.Options{MustExist: true}))(b)
		same(b, "listing", b.list(hub, tracking.Query{}), before)
		same(b, "length of a large result", len(b.result(hub, "big/1 x")), 70_000)
		must(hub.StartWorker(b.ctx(), b.reg, nil))(b)
		same(b, "result", b.result(hub, "seq-1"), greetings)

		same(b, "purged", must(hub.PurgeAll(b.ctx(), tracking.Query{}, nil))(b), len(before))
		for blob := range storage.ListBlobs(b.ctx(), storagetest.Open(b, to, hubName).Blobs, "") {
			if !presence.IsBlobName(blob.Name) {
				b.Errorf("blob %q is left", blob.Name)
			}
		}
	})
}

func TestMoveRefusesTheFrameworksPendingStart(t *testing.T) {
	inBed(t, func(b *bed) {
		b.dtfxHub(hubSample{InstancesTable: []tableRow{b.pendingRow("b6d99f43f40af60b0fac22ff54f6902e")}})
		_, err := b.moveToFile()
		refused(b, err, taskhub.ErrInvalid, "order/42", "has not run yet")
	})
}

func TestHubRemembersThatAnEarlierReleaseHasRunOnIt(t *testing.T) {
	inBed(t, func(b *bed) {
		mayLackCopies := func() bool { return storagetest.Open(b, storeOf(b.account, nil), hubName).MayLackCopies }
		registerSamples(b.reg)
		h := b.raw(nil)
		openedBefore := b.client(nil)
		same(b, "a new hub may lack copies", mayLackCopies(), false)

		earlier := h.identity
		earlier.CopiesDelayed = false
		row := h.leaseRow(storage.Lease{Partition: 3}, earlier)
		row.setText("PartitionKey", emptyKey)
		must(h.partitions.transact(b.ctx(), []write{{Action: aztables.TransactionTypeInsertReplace, Row: row}}))(b)
		same(b, "it may after an earlier release's write", mayLackCopies(), true)

		must(openedBefore.StartWorker(b.ctx(), b.reg, nil))(b)
		time.Sleep(time.Minute)
		same(b, "it still may once this release has written every row", mayLackCopies(), true)
	})
}
