package test

import (
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// It is not parallel, since it changes the program's logger.
func TestWithoutALoggerWarningsGoToSlog(t *testing.T) {
	before, output, flags := slog.Default(), log.Writer(), log.Flags()
	defer func() {
		slog.SetDefault(before)
		log.SetOutput(output)
		log.SetFlags(flags)
	}()
	for _, b := range soakOnly("custom", "azure") {
		b.run(t, func(w *world) {
			file, err := os.Create(filepath.Join(w.TempDir(), "log"))
			w.ok(err)
			defer file.Close()
			slog.SetDefault(slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug})))

			w.options.Logger = nil
			Main.Register(w.reg, waitOnce)
			p := w.serve()
			_, err = taskhub.Start(w.ctx(), p.Hub, task.Orchestration[int, int]("Unknown"), 0, &taskhub.StartOptions{ID: "a"})
			w.ok(err)
			p.stalled("a")
			p.stop()

			logged, err := os.ReadFile(file.Name())
			w.ok(err)
			w.mentions(string(logged), "stalled", "hub=taskhub", "instance=a")
			same(w, "lines below a warning", strings.Count(string(logged), "level=INFO")+strings.Count(string(logged), "level=DEBUG"), 0)
		})
	}
}
