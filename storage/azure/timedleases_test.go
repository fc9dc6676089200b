package azure

import (
	"encoding/json"
	"regexp"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
)

func TestAppIDsMatchTheFrameworks(t *testing.T) {
	for name, hash := range map[string]string{
		storage.DefaultApp: "811c9dc5",
		"orders-app":       "2cf824e6",
		"Orders-App":       "cb0a7be6",
		"süd":              "e5ed811b",
	} {
		id := hash + "-0000-0000-0000-000000000000"
		same(t, "ID of "+name, appID(name), id)
		same(t, "name", appName(&id, name), name)
		same(t, "ID of an app whose name was not stored", appID(appName(&id, "stale")), id)
	}
}

// incidental matches what differs from run to run, and our addition.
var incidental = regexp.MustCompile(`"Token":"[^"]+"|"CreatedAt":"[^"]+"|,"Extra":\{[^}]*\}`)

func TestLeaseBlobsMatchTheFrameworks(t *testing.T) {
	managers := map[string]taskhub.PartitionManager{"safe": taskhub.BlobManager, "legacy": taskhub.LegacyBlobManager}
	for name, manager := range managers {
		t.Run(name, func(t *testing.T) {
			inBed(t, func(b *bed) {
				registerSamples(b.reg)
				hub := must(b.open(storeOf(b.account, nil), taskhub.Options{Partitions: 2}))(b)
				options := &taskhub.WorkerOptions{ID: "worker-1", App: "orders-app", PartitionManager: manager}
				w := must(hub.StartWorker(b.ctx(), b.reg, options))(b)
				time.Sleep(time.Minute)
				h := b.raw(nil)
				compared := 0
				for _, c := range sample[cases[resourceSample]](b, "resources").Cases {
					if c.Manager != name || c.State == "created" {
						continue
					}
					if c.State == "after-shutdown" {
						ok(b, w.Stop(b.ctx()))
					}
					same(b, "containers", b.account.Resources("blob"), c.ourContainers())
					for _, blob := range c.Blobs {
						got := must(download(b.ctx(), h.blobService.NewContainerClient(blob.Container), blob.Name))(b)
						want := incidental.ReplaceAll([]byte(blob.Text), nil)
						same(b, blob.Name, json.RawMessage(incidental.ReplaceAll(got, nil)), want)
						compared++
					}
				}
				same(b, "whether any was compared", compared > 0, true)
			})
		})
	}
}

func TestTheFrameworksBlobLeasesAreRespected(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		hub := b.client(nil)
		h := b.raw(nil)
		ok(b, createContainer(b.ctx(), h.container(blobLeases)))
		for p := range 4 {
			const token = "da6a7568-fa1b-436c-a79e-8d954887b538"
			name := h.queueName(storage.Control(p))
			blob := h.container(blobLeases).NewBlockBlobClient("default/" + name)
			content := `{"PartitionId":"` + name + `","Owner":"theirs","Token":"` + token + `","Epoch":1}`
			ok(b, createBlob(b.ctx(), blob, []byte(content)))
			must(blobLease(blob, token).AcquireLease(b.ctx(), 30, nil))(b)
		}
		_, err := hub.StartWorker(b.ctx(), b.reg, nil)
		refused(b, err, nil, `"theirs" uses legacy-blob`)
		b.start(hub, Waiter, "a", "")
		ok(b, hub.Terminate(b.ctx(), "a", "", nil))
		in := must(hub.Status(b.ctx(), "a", nil))(b)
		same(b, "status while the request is left to their worker", in.Status, history.Pending)
	})
}

// The bound is a lease and 10 s, on default timings.
func TestWorkMovesWithin40SecondsOfAKill(t *testing.T) {
	for name, c := range map[string]struct {
		manager   taskhub.PartitionManager
		successor string
	}{
		"table":       {taskhub.TableManager, "blue"},
		"blob":        {taskhub.BlobManager, "blue"},
		"legacy-blob": {taskhub.LegacyBlobManager, "blue"},
		"another app": {taskhub.TableManager, "green"},
	} {
		t.Run(name, func(t *testing.T) {
			inBed(t, func(b *bed) {
				registerSamples(b.reg)
				doomed, kill := b.killableClient()
				first := &taskhub.WorkerOptions{App: "blue", PartitionManager: c.manager}
				must(doomed.StartWorker(b.ctx(), b.reg, first))(b)
				time.Sleep(time.Second)
				hub := b.client(nil)
				second := &taskhub.WorkerOptions{App: c.successor, PartitionManager: c.manager}
				must(hub.StartWorker(b.ctx(), b.reg, second))(b)
				time.Sleep(59500 * time.Millisecond)
				kill()
				died := time.Now()
				ids := []string{"a", "b", "c", "d"} // There is one in each partition.
				for _, id := range ids {
					b.start(hub, Sequence, id, "Tokyo")
				}
				for _, id := range ids {
					same(b, "result", b.result(hub, id), greetings)
				}
				if took := time.Since(died); took > 40*time.Second {
					b.Errorf("it took %v", took)
				}
			})
		})
	}
}
