package taskhub_test

import (
	"os"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/release"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func workersOf(p *world.Process) (workers []taskhub.WorkerInfo, ids []string) {
	p.World.Helper()
	workers, err := p.Workers(p.World.Ctx(), nil)
	p.World.OK(err)
	for _, w := range workers {
		ids = append(ids, w.ID)
	}
	return workers, ids
}

func countWorkerBlobs(w *world.World) (n int) {
	for blob, err := range storage.ListBlobs(w.Ctx(), w.RawHub().Blobs, "") {
		w.OK(err)
		if presence.IsBlobName(blob.Name) {
			n++
		}
	}
	return n
}

func TestWorkersSayWhatTheyCanRunUntilTheyStop(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		client := w.Client()
		w.RegisterBasics()
		w.WorkerOptions = taskhub.WorkerOptions{ID: "gpu", App: "blue", Queues: []string{"gpu"}}
		started := time.Now()
		gpu := w.Serve()
		w.Registry = task.NewRegistry()
		world.Main.Register(w.Registry, world.WaitOnce)
		world.Main.Register(w.Registry, world.WaitOnce, task.Version("2"))
		w.WorkerOptions = taskhub.WorkerOptions{ID: "main", App: "blue"}
		w.Serve()
		w.Until("main has the partitions", func() bool { return client.PartitionsByOwner()["main"] == 4 })
		w.WorkerOptions = taskhub.WorkerOptions{ID: "spare", App: "green"}
		w.Serve()
		time.Sleep(time.Second)

		workers, ids := workersOf(client)
		world.Same(w, "workers", ids, []string{"gpu", "main", "spare"})
		host, _ := os.Hostname()
		world.Same(w, "gpu", workers[0], taskhub.WorkerInfo{
			ID: "gpu", Host: host, Release: release.Version, App: "blue", StartedAt: started, SeenAt: started,
			Code: taskhub.WorkerCode{Queues: []string{"gpu"}, Activities: []string{"Double", "Echo"}},
		})
		world.Same(w, "code", workers[1].Code, taskhub.WorkerCode{
			Queues:         []string{"default"},
			Orchestrations: map[string][]string{"Main": {"", "2"}},
		})
		world.Same(w, "partitions", workers[1].Partitions, []int{0, 1, 2, 3})
		world.Same(w, "stands by", workers[2].StandsBy, true)

		gpu.Stop()
		_, ids = workersOf(client)
		world.Same(w, "workers after a stop", ids, []string{"main", "spare"})
	})
}

func TestKilledWorkerGoesAwayAndLeavesNothing(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterBasics()
		client := w.Client()
		for _, id := range []string{"gone", "back"} {
			w.WorkerOptions.ID = id
			killed := w.Serve()
			time.Sleep(time.Second)
			killed.Kill()
		}
		successor := w.Serve()
		time.Sleep(time.Second)
		workers, _ := workersOf(client)
		world.Same(w, "start of the first", workers[0].StartedAt, time.Now().Add(-time.Second))
		world.Same(w, "a worker is listed twice", len(workers) > 2, false)

		time.Sleep(31 * time.Second)
		_, ids := workersOf(client)
		world.Same(w, "workers", ids, []string{"back"})
		client.MustRunJob(taskhub.OrphansJob)
		world.Same(w, "blobs after the orphans job", countWorkerBlobs(w), 1)

		successor.Kill()
		time.Sleep(31 * time.Second)
		w.Serve()
		time.Sleep(time.Second)
		world.Same(w, "blobs after a start", countWorkerBlobs(w), 1)
	})
}
