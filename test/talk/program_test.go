package talk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestTagsFlowToActivitiesAndChildren(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Echo.Register(w.Registry, func(ctx context.Context, _ string) (string, error) {
			info := task.Info(ctx)
			return fmt.Sprint(info.Name, " ", info.Tags["tenant"], " ", len(info.Tags["note"])), nil
		})
		world.TextChild.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			return world.Echoes(ctx, "")
		})
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			fromChild, err := world.TextChild.Call(ctx, "").Await()
			return ctx.Tags()["tenant"] + ": " + fromChild, err
		})
		p := w.Serve()
		for _, size := range []int{1, 5000} {
			o := taskhub.StartOptions{Tags: map[string]string{"tenant": "acme", "note": strings.Repeat("x", size)}}
			run, err := taskhub.Start(w.Ctx(), p.Hub, world.Text, "", &o)
			w.OK(err)
			world.Same(w, "result", world.Result(w, run), fmt.Sprint("acme: Echo acme ", size))
		}
	})
}

func TestMiddlewareWrapsEveryActivity(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		var calls []string
		for _, name := range []string{"outer", "inner"} {
			w.Registry.Use(func(next task.ActivityFunc) task.ActivityFunc {
				return func(ctx context.Context) error {
					calls = append(calls, name+" "+task.Info(ctx).Name)
					if task.Info(ctx).InstanceID == "skipped" {
						return nil
					}
					if err := next(ctx); err != nil {
						return fmt.Errorf("%s: %w", name, err)
					}
					return nil
				}
			})
		}
		Speak.Register(w.Registry, func(_ context.Context, n int) (int, error) {
			if n < 0 {
				return 0, world.Negative
			}
			return n, nil
		})
		callSpeak(w)
		p := w.Serve()
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "a", 7)), 7)
		world.Same(w, "calls", calls, []string{"outer Speak", "inner Speak"})
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "b", -1)), world.Negative, "outer: inner: ")
		w.ErrorIs(world.Failure(w, world.Start(p, world.Main, "skipped", 7)), nil, "call next")
	})
}

func TestActivityReachesItsHub(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		Speak.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			return taskhub.Ask(ctx, taskhub.From(ctx), "a", Add, n, &taskhub.AskOptions{Key: task.Info(ctx).Key})
		})
		callSpeak(w)
		p, _ := serveAdder(w)
		world.Same(w, "result", world.Result(w, world.Start(p, world.Main, "b", 4)), 4)
		world.Same(w, "a hub in another context", taskhub.From(w.Ctx()) != nil, false)
	})
}

func TestSlogIsSilentDuringReplay(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		w.WorkerOptions.CacheSize = -1
		world.Main.Register(w.Registry, func(ctx *task.Context, _ int) (int, error) {
			ctx.Slog().With("step", 1).Info("begun")
			return 0, errors.Join(ctx.Sleep(time.Second), ctx.Sleep(time.Second))
		})
		world.Result(w, world.Start(w.Serve(), world.Main, "a", 0))
		lines := w.Logs.FilterMessage("begun").FilterField(zap.String("instance", "a"))
		world.Same(w, "lines", lines.Len(), 1)
	})
}

func TestRetryTakesTheActivitysDelayAndNeedNotEnd(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		var times []time.Time
		Speak.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
			times = append(times, time.Now())
			switch attempt := task.Info(ctx).Attempt; {
			case attempt == 1:
				return 0, fmt.Errorf("call the API: %w", task.RetryAfter(errors.New("429"), 40*time.Second))
			case attempt < n:
				return 0, errors.New("down")
			default:
				return attempt, nil
			}
		})
		callSpeak(w, task.Retry{MaxAttempts: task.Forever, FirstDelay: time.Second, MaxDelay: time.Second})
		p := w.Serve()
		run := world.Start(p, world.Main, "a", 80)
		p.UntilWaits("a", "last error: call the API: 429")
		world.Same(w, "attempts", world.Result(w, run), 80)
		world.Same(w, "first delay", times[1].Sub(times[0]).Round(2*time.Second), 40*time.Second)
	})
}

func TestEachFeatureMovesTheHubToTheFormatThatItNeeds(t *testing.T) {
	start := func(p *world.Process, n int) { world.Start(p, world.Main, "b", n) }
	const plain, writes, sends, hasHeartbeat = 0, 1, 2, 3
	for name, use := range map[string]func(*world.Process){
		"write":      func(p *world.Process) { start(p, writes) },
		"send":       func(p *world.Process) { start(p, sends) },
		"heartbeat":  func(p *world.Process) { start(p, hasHeartbeat) },
		"request":    func(p *world.Process) { ask(p, "", 1) },
		"time limit": func(p *world.Process) { startLimited(p, world.Main, "b", plain) },
		"or start": func(p *world.Process) {
			o := taskhub.StartOptions{ID: "a"}
			_, err := taskhub.RaiseOrStart(p.World.Ctx(), p.Hub, Adder, 0, world.Number, 1, &o)
			p.World.OK(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			world.On(t, world.Only(world.SQLite), func(w *world.World) {
				Speak.Register(w.Registry, func(ctx context.Context, n int) (int, error) {
					if n == writes {
						return 0, Words.Write(ctx, "a")
					}
					return 0, task.Progress(ctx, 1)
				})
				world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
					switch n {
					case sends:
						return 0, Words.Send(ctx, "a")
					case hasHeartbeat:
						return Speak.Call(ctx, n, task.Heartbeat(time.Second)).Await()
					default:
						return Speak.Call(ctx, n, task.Timeout(time.Second)).Await()
					}
				})
				format := func() int {
					version, err := w.RawHub().Format.Version(w.Ctx())
					w.OK(err)
					return version
				}
				p, _ := serveAdder(w)
				world.Result(w, world.Start(p, world.Main, "plain", plain))
				p.UntilStatus("a", history.Running)
				world.Same(w, "format", format(), storage.FirstFormat)
				use(p)
				w.Until("the format has moved", func() bool { return format() == storage.LatestFormat })
			})
		})
	}
}
