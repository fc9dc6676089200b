package azure

import (
	"context"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestWorkersStopWhenTheFormatIsRaised(t *testing.T) {
	managers := []taskhub.PartitionManager{taskhub.TableManager, taskhub.BlobManager, taskhub.LegacyBlobManager}
	for _, manager := range managers {
		t.Run(string(manager), func(t *testing.T) {
			inBed(t, func(b *bed) { raiseFormatUnderWorkers(b, manager) })
		})
	}
}

func raiseFormatUnderWorkers(b *bed, manager taskhub.PartitionManager) {
	registerSamples(b.reg)
	onlyActivities := task.NewRegistry()
	task.Activity[int, int]("A").Register(onlyActivities, func(context.Context, int) (int, error) { return 0, nil })
	h := b.raw(nil)
	ended := map[string]chan error{}
	startWorker := func(id, app string, reg *task.Registry) {
		options := &taskhub.WorkerOptions{ID: id, App: app, PartitionManager: manager}
		worker := must(b.client(nil).StartWorker(b.ctx(), reg, options))(b)
		result := make(chan error, 1)
		ended[id] = result
		go func() { result <- worker.Wait() }()
		time.Sleep(time.Second)
	}
	startWorker("partitions", "blue", b.reg)
	startWorker("activities", "blue", onlyActivities)
	startWorker("standby", "green", b.reg)

	later := h.identity
	later.Format = storage.LatestFormat + 1
	for p := range h.info.Partitions {
		row := h.leaseRow(storage.Lease{Partition: p}, later)
		row.setText("PartitionKey", emptyKey)
		must(h.partitions.transact(b.ctx(), []write{upsert(row)}))(b)
	}
	time.Sleep(traits.LeaseDuration)
	for id, result := range ended {
		select {
		case err := <-result:
			refused(b, err, nil, "upgrade taskhub")
		default:
			b.Errorf("worker %q is still running", id)
		}
	}
}
