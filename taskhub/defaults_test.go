package taskhub_test

import (
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// This test is not parallel, since it changes the program's logger.
func TestWithoutALoggerWarningsGoToSlog(t *testing.T) {
	before, output, flags := slog.Default(), log.Writer(), log.Flags()
	defer func() {
		slog.SetDefault(before)
		log.SetOutput(output)
		log.SetFlags(flags)
	}()
	for _, b := range world.SoakOnly(world.Custom, world.Azure) {
		b.Run(t, func(w *world.World) {
			file, err := os.Create(filepath.Join(w.TempDir(), "log"))
			w.OK(err)
			defer file.Close()
			slog.SetDefault(slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug})))

			w.Options.Logger = nil
			world.Main.Register(w.Registry, world.WaitOnce)
			p := w.Serve()
			unknown := task.Orchestration[int, int]("Unknown")
			_, err = taskhub.Start(w.Ctx(), p.Hub, unknown, 0, &taskhub.StartOptions{ID: "a"})
			w.OK(err)
			p.UntilStalled("a")
			p.Stop()

			logged, err := os.ReadFile(file.Name())
			w.OK(err)
			w.Mentions(string(logged), "stalled", "hub=taskhub", "instance=a")
			world.Same(w, "lines below a warning",
				strings.Count(string(logged), "level=INFO")+strings.Count(string(logged), "level=DEBUG"),
				0)
		})
	}
}
