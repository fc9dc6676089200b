package doctor_test

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
)

func TestWakeThatHasReplacedAWorkItemCountsForAStalledInstance(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		w.Options.Partitions = 1
		world.Child.Register(w.Registry, world.WaitOnce)
		p := w.Serve()
		world.Start(p, world.Main, "a", 0)
		p.UntilStalled("a")
		p.Stop()
		w.LoseMessages()
		w.Mentions(p.Problems(false)["a"], "no message will wake it")

		raw, in := w.RawHub(), p.StatusOf("a")
		wake := history.Message{
			ID:    ids.New(),
			To:    history.Address{InstanceID: "a", Incarnation: in.Incarnation, ExecutionID: in.ExecutionID},
			Due:   raw.Now().Add(time.Minute),
			Event: history.Event{Kind: history.Wake, Step: 4},
		}
		body, err := raw.EnvelopeFormat.Encode(storage.Envelope{Message: wake})
		w.OK(err)
		_, err = raw.Queues.Send(w.Ctx(), []storage.Outgoing{{Body: body, Delay: time.Minute, Group: "a"}})
		w.OK(err)
		p.CheckHealthy()
	})
}
