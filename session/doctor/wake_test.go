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
	checkWakeCounts(t, func(current history.Address) history.Address { return current })
}

// A stalled child may keep its parent's notice of a canceled call as the Wake for its next try.
func TestWakeThatNamesNoExecutionCountsForAStalledInstance(t *testing.T) {
	checkWakeCounts(t, func(current history.Address) history.Address {
		current.ExecutionID = ""
		return current
	})
}

// checkWakeCounts checks that the doctor is content with a stalled instance whose only message is a delayed Wake.
func checkWakeCounts(t *testing.T, addressOfWake func(current history.Address) history.Address) {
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
		current := history.Address{InstanceID: "a", Incarnation: in.Incarnation, ExecutionID: in.ExecutionID}
		wake := history.Message{
			ID:    ids.New(),
			To:    addressOfWake(current),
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
