package move

import (
	"context"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
)

func TestMain(m *testing.M) { world.RunTests(m) }

const day = 24 * time.Hour

// route is the back end of a source and that of its target.
type route struct{ from, to world.BackEnd }

// everyRoute goes between any two stores. Memory stands for a store that commits in steps and hides nothing.
func everyRoute() (routes []route) {
	stores := world.Only(world.SQLite, world.PostgreSQL, world.Azure)
	for _, from := range stores {
		for _, to := range stores {
			routes = append(routes, route{from, to})
		}
	}
	return append(routes, route{world.Memory, world.SQLite}, route{world.SQLite, world.Memory})
}

// on runs a test with a source and an empty store for its target.
func on(t *testing.T, routes []route, test func(from, to *world.World)) {
	t.Parallel()
	for _, r := range routes {
		if world.RaceDetector && (r.from.IsAzure() || r.to.IsAzure()) {
			continue // The SDK is too slow there.
		}
		t.Run(r.from.Name+" to "+r.to.Name, func(t *testing.T) {
			r.from.Run(t, func(from *world.World) { test(from, from.Elsewhere(r.to)) })
		})
	}
}

func tryMove(from, to *world.World, o taskhub.MoveOptions) (taskhub.MoveReport, error) {
	o.Hub = from.Options
	return taskhub.Move(from.Within(time.Hour), from.Store, to.Store, &o)
}

func mustMove(from, to *world.World, o taskhub.MoveOptions) taskhub.MoveReport {
	from.Helper()
	report, err := tryMove(from, to, o)
	from.OK(err)
	return report
}

func tryUndo(from, to *world.World, force bool) (bool, error) {
	return taskhub.UndoMove(from.Ctx(), from.Store, to.Store, &taskhub.UndoMoveOptions{Hub: from.Options, Force: force})
}

// tryOpen returns the error of opening a hub that must exist.
func tryOpen(w *world.World) error {
	o := w.Options
	o.MustExist = true
	hub, err := taskhub.Open(context.Background(), w.Store, &o)
	if err != nil {
		return err
	}
	return hub.Close()
}
