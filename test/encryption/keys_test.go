package encryption

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	// collect returns its input and the next three notes, in their order.
	collect = task.Orchestration[string, string]("Collect")
	// relay returns what an activity in the queue "apart" makes of its input.
	relay = task.Orchestration[string, string]("Relay")
	shout = task.Activity[string, string]("Shout")
)

// withQuickClock lists the stores on which minutes pass quickly.
var withQuickClock = world.SoakOnly(world.Custom, world.PostgreSQL, world.Azure)

// registerSamples returns the number of times that shout has run.
func registerSamples(w *world.World) *atomic.Int64 {
	shouts := new(atomic.Int64)
	world.RegisterEntities(w.Registry)
	collect.Register(w.Registry, func(ctx *task.Context, all string) (string, error) {
		for range 3 {
			text, err := note.Wait(ctx).Await()
			if err != nil {
				return "", err
			}
			all += text
		}
		return all, nil
	})
	relay.Register(w.Registry, func(ctx *task.Context, in string) (string, error) {
		return shout.Call(ctx, in, task.Queue("apart")).Await()
	})
	shout.Register(w.Registry, func(_ context.Context, in string) (string, error) {
		shouts.Add(1)
		time.Sleep(time.Second)
		return strings.ToUpper(in), nil
	})
	return shouts
}

func outputOf(p *world.Process, id string) string {
	p.World.Helper()
	p.UntilStatus(id, history.Completed)
	in := p.StatusOf(id)
	world.Same(p.World, "stall", in.Stalled, "")
	world.Same(p.World, "dead letters", p.AllDeadLetters(), nil)
	return strings.Trim(in.Output.Text(), `"`)
}

func TestInstanceGoesOnFromClearDataThroughARotation(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		registerSamples(w)
		input := large("input")
		var p *world.Process
		for i, codec := range []taskhub.Codec{nil, keys("a"), keys("ba")} {
			if p != nil {
				p.Stop()
			}
			p = open(w, codec).Work()
			if i == 0 {
				world.Start(p, collect, "c", input)
			}
			world.Raise(p, "c", note, fmt.Sprint(i))
			w.Until("the note has arrived", func() bool { return len(p.Events("c", history.EventRaised)) == i+1 })
		}
		world.Same(w, "output", outputOf(p, "c"), input+"012")

		var shown []string
		for _, e := range open(w, keys("b")).Events("c", history.EventRaised) {
			shown = append(shown, e.Payload.Text())
		}
		world.Same(w, "with the new key alone", shown, []string{`"0"`, placeholder, `"2"`})
	})
}

func TestFirstWriteMarksTheHubAndRaisesItsFormat(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Azure), func(w *world.World) {
		version := func() int {
			version, err := w.RawHub().Format.Version(w.Ctx())
			w.OK(err)
			return version
		}
		world.Start(open(w, nil), collect, "clear", "")
		keyed := open(w, keys("a"))
		keyed.StatusOf("clear")
		world.Start(open(w, nil), collect, "still clear", "")
		world.Same(w, "format after a read", version(), storage.FirstFormat)

		world.Start(keyed, collect, "encrypted", "")
		world.Same(w, "format after a write", version(), storage.LatestFormat)
	})
}

func TestEncryptedHubRefusesAWriterWithoutAKey(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		registerSamples(w)
		before := open(w, nil)
		world.Start(before, collect, "c", "")
		world.Start(open(w, keys("a")), collect, "encrypted", "")
		time.Sleep(time.Second)

		for _, p := range []*world.Process{before, open(w, nil)} {
			_, startErr := taskhub.Start(w.Ctx(), p.Hub, collect, "x", &taskhub.StartOptions{ID: "refused"})
			_, workerErr := p.StartWorker(w.Ctx(), w.Registry, nil)
			for _, err := range []error{
				startErr,
				workerErr,
				taskhub.Raise(w.Ctx(), p.Hub, "c", note, large("event"), nil),
				taskhub.Signal(w.Ctx(), p.Hub, world.Append, world.Journal.Key("j"), "x", nil),
				taskhub.SetSchedule(w.Ctx(), p.Hub, "s", collect, task.Schedule{Every: time.Hour}, "x", nil),
				p.Suspend(w.Ctx(), "c", "x", nil),
			} {
				w.ErrorIs(err, taskhub.ErrNoKey, "TASKHUB_ENCRYPTION_KEY")
			}
			_, err := p.Status(w.Ctx(), "refused", nil)
			w.ErrorIs(err, taskhub.ErrNotFound)
		}
	})
}

func TestWorkerWithoutAKeyStopsBeforeItRunsAnythingEncrypted(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		registerSamples(w)
		before := open(w, nil).Work()
		world.Start(before, collect, "clear", "")
		before.UntilStatus("clear", history.Running)
		keyed := open(w, keys("a"))
		world.Raise(keyed, "clear", note, "1")
		world.Start(keyed, collect, "encrypted", "0")
		w.ErrorIs(before.Worker.Wait(), taskhub.ErrNoKey)
		world.Same(w, "events taken in", keyed.Events("clear", history.EventRaised), nil)

		keyed.Work()
		for _, id := range []string{"clear", "encrypted"} {
			world.Raise(keyed, id, note, "2")
			world.Raise(keyed, id, note, "3")
		}
		world.Raise(keyed, "encrypted", note, "4")
		world.Same(w, "outputs", outputOf(keyed, "clear")+" "+outputOf(keyed, "encrypted"), "123 0234")
	})
}

func TestMissingKeyStallsAnInstanceUntilItComes(t *testing.T) {
	world.On(t, world.SoakOnly(world.Custom, world.PostgreSQL), func(w *world.World) {
		w.UseLongLeases()
		registerSamples(w)
		a, b := open(w, keys("ab")), open(w, keys("ba"))
		journal := world.Journal.Key("j")
		world.Start(a, collect, "record", "0")
		world.Start(b, collect, "message", "0")
		world.Signal(a, world.Append, journal, "0")
		for _, id := range []string{"record", "message"} {
			world.Raise(b, id, note, "1")
			world.Raise(a, id, note, large("event"))
			world.Raise(b, id, note, "3")
		}

		lacking := open(w, keys("b")).Work()
		for _, id := range []string{"record", "message"} {
			w.Mentions(open(w, nil).UntilStalled(id), "encrypted with key "+idOfA, "TASKHUB_ENCRYPTION_KEY")
		}
		world.Same(w, "another instance", world.Result(w, startAndFinish(lacking, "other")), "123")
		if !w.IsAzure() {
			time.Sleep(4 * time.Minute) // The messages come again several times.
		}
		lacking.Stop()

		b.Work()
		for _, id := range []string{"record", "message"} {
			world.Same(w, "output", outputOf(b, id), "01"+large("event")+"3")
		}
		b.UntilQuiet()
		world.Same(w, "state", world.State(b, journal), "0")
	})
}

func startAndFinish(p *world.Process, id string) *taskhub.Run[string] {
	run := world.Start(p, collect, id, "")
	for _, text := range []string{"1", "2", "3"} {
		world.Raise(p, id, note, text)
	}
	return run
}

func TestActivityWhoseKeyIsMissingStallsItsInstance(t *testing.T) {
	world.On(t, withQuickClock, func(w *world.World) {
		registerSamples(w)
		p := open(w, keys("ab")).Work()
		world.Start(p, relay, "r", "quiet")

		w.Registry = task.NewRegistry()
		shout.Register(w.Registry, func(context.Context, string) (string, error) { return "", errors.New("it ran") })
		w.WorkerOptions.Queues = []string{"apart"}
		open(w, keys("b")).Work()
		w.Until("the stall names the key", func() bool { return strings.Contains(p.StatusOf("r").Stalled, idOfA) })
		time.Sleep(3 * time.Minute)

		w.Registry = task.NewRegistry()
		shouts := registerSamples(w)
		open(w, keys("a")).Work()
		world.Same(w, "output", outputOf(p, "r"), "QUIET")
		world.Same(w, "runs", shouts.Load(), 1)
	})
}

func TestCodecThatFailsStallsAnInstanceUntilItWorks(t *testing.T) {
	world.On(t, withQuickClock, func(w *world.World) {
		shouts := registerSamples(w)
		w.WorkerOptions.Queues = []string{"default", "apart"}
		codec := &failingCodec{Codec: keys("a")}
		client := open(w, keys("a"))
		open(w, codec).Work()

		codec.decodeFails.Store(true)
		world.Start(client, relay, "r", "quiet")
		w.Mentions(client.UntilStalled("r"), "cannot decode", errServiceDown.Error())
		time.Sleep(time.Minute)
		codec.decodeFails.Store(false)

		w.Until("the activity runs", func() bool { return shouts.Load() == 1 })
		world.Same(w, "stall", client.StatusOf("r").Stalled, "")
		codec.encodeFails.Store(true)
		time.Sleep(2 * time.Minute)
		w.Mentions(client.StatusOf("r").Stalled, "cannot encode", errServiceDown.Error())
		codec.encodeFails.Store(false)

		world.Same(w, "output", outputOf(client, "r"), "QUIET")
		world.Same(w, "runs", shouts.Load(), 1)
	})
}

func TestTextThatLooksEncodedComesBackAsItWas(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		const echo = task.Orchestration[history.Payload, history.Payload]("Echo")
		echo.Register(w.Registry, func(_ *task.Context, in history.Payload) (history.Payload, error) { return in, nil })
		lookAlike := history.TextPayload("taskhub:encrypted:" + idOfA + ":AAAA")
		for i, codec := range []taskhub.Codec{nil, keys("a")} {
			p := open(w, codec).Work()
			world.Same(w, "result", world.Result(w, world.Start(p, echo, fmt.Sprint(i), lookAlike)), lookAlike)
			p.Stop()
		}
	})
}

func TestWorkerWithoutAKeyStopsThoughItOnlyReportsProgress(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		relay.Register(w.Registry, func(ctx *task.Context, in string) (string, error) {
			return report.Call(ctx, in).Await()
		})
		report.Register(w.Registry, func(ctx context.Context, _ string) (string, error) {
			for n := 0; task.Progress(ctx, n) == nil && ctx.Err() == nil; n++ {
				time.Sleep(100 * time.Millisecond)
			}
			return "", ctx.Err()
		})
		before := open(w, nil).Work()
		world.Start(before, relay, "r", "")
		before.UntilWaits("r", "progress")
		w.Registry = task.NewRegistry()
		open(w, keys("a")).Work()
		marked := time.Now()
		w.ErrorIs(before.Worker.Wait(), taskhub.ErrNoKey)
		world.Same(w, "it has stopped in time", time.Since(marked) < 5*time.Second, true)
	})
}

func TestInfoSaysWhetherAHubIsEncrypted(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		registerSamples(w)
		withoutKey := open(w, nil)
		before, err := withoutKey.Info(w.Ctx(), nil)
		w.OK(err)
		world.Same(w, "encrypted before", before.Encrypted, false)
		if w.RawHub().Format != nil {
			world.Same(w, "format before", before.Format, storage.FirstFormat)
		}

		world.Start(open(w, keys("a")), collect, "a", "text")
		after, err := withoutKey.Info(w.Ctx(), nil)
		w.OK(err)
		world.Same(w, "encrypted after", after.Encrypted, true)
		world.Same(w, "format after", after.Format, storage.LatestFormat)
	})
}
