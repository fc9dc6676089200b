//go:build unix

package test

import (
	"fmt"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
)

// The tests themselves are in browser/controls.test.js. They use the list, the filter and the forms.
func TestDashboardControlsInABrowser(t *testing.T) {
	onSQLiteOrInASoakOnEachSite(t, func(_ *testing.T, s *site) {
		s.Registry, s.Patience = task.NewRegistry(), 5*time.Minute
		world.RegisterEntities(s.Registry)
		s.RegisterBasics()
		world.Child.Register(s.Registry, world.WaitOnce)
		p := s.hub.Work()

		for i := range 20 {
			world.Start(p, world.Child, fmt.Sprintf("row-%02d", i), 0)
		}
		const Unregistered = task.Entity[int]("Unregistered")
		world.Signal(p, world.Add, Unregistered.Key("k"), 1)
		world.Signal(p, world.Add, world.Counter.Key("visits"), 7)
		world.Signal(p, world.Add, world.Counter.Key("visits"), -100)
		world.Signal(p, world.Add, world.Counter.Key("spare"), 3)
		s.Until("the spare counter exists", func() bool {
			_, err := p.Status(s.Ctx(), "@counter@spare", nil)
			return err == nil
		})
		s.Until("the entity stalls", func() bool {
			// The entity does not exist until a worker has taken its first signal.
			entity, err := p.Status(s.Ctx(), "@unregistered@k", nil)
			return err == nil && entity.Stalled != ""
		})
		s.Until("the signal is a dead letter", func() bool { return len(p.AllDeadLetters()) == 1 })
		s.OK(p.SetRetention(s.Ctx(), 30*24*time.Hour, nil))

		s.serveDashboard(p)
		s.runInBrowser("controls.test.js")
	})
}
