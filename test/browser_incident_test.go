//go:build unix

package test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

const PayOrder = task.Orchestration[int, int]("PayOrder")

// registerPayOrder registers an orchestration whose second step fails the first time, as under a bad deploy that has
// since been mended. The first three orders fail for another cause, which has markup in it.
func registerPayOrder(reg *task.Registry) (reservations *world.Tally) {
	const (
		Reserve = task.Activity[int, int]("Reserve")
		Charge  = task.Activity[int, int]("Charge")
	)
	reservations = new(world.Tally)
	attempts := new(world.Tally)
	Reserve.Register(reg, func(ctx context.Context, n int) (int, error) {
		reservations.Add(task.Info(ctx).Key)
		return n, nil
	})
	Charge.Register(reg, func(ctx context.Context, n int) (int, error) {
		attempt := attempts.Add(task.Info(ctx).Key)
		switch {
		case n < 3:
			return 0, errors.New("the card <img src=x onerror=alert()> has expired")
		case attempt == 1:
			return 0, fmt.Errorf("charge %d cents: the bank answered 503", 1000+n)
		default:
			return n, nil
		}
	})
	PayOrder.Register(reg, func(ctx *task.Context, n int) (int, error) {
		if _, err := Reserve.Call(ctx, n).Await(); err != nil {
			return 0, err
		}
		return Charge.Call(ctx, n).Await()
	})
	return reservations
}

func TestIncidentIsRepairedFromABrowser(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		const expired, stalled = 3, 4
		declined := 110
		// Azurite cannot run 2,000 orders within the test's patience, and meanwhile stops answering the other tests.
		// The race detector makes any store too slow for that many, and finds no more in them.
		isFast := !s.IsAzure() && !world.RaceDetector
		if isFast && (s.BackEnd.Name == world.SQLite.Name || world.Soak) {
			declined = 2000
		}
		s.Registry = task.NewRegistry()
		reservations := registerPayOrder(s.Registry)
		s.Options.Logger = zap.NewNop() // Each failure would be a line.
		p := s.Serve()
		s.serveDashboard(p)
		world.StartMany(p, PayOrder, "order-", expired+declined)
		world.StartMany(p, "Invoice", "invoice-", stalled)
		count := func(status history.Status) int {
			return len(p.Statuses(tracking.Query{Statuses: []history.Status{status}}))
		}
		s.Until("the orders have failed", func() bool { return count(history.Failed) == expired+declined })
		s.Until("the invoices are stalled", func() bool {
			return len(p.Statuses(tracking.Query{Stalled: true})) == stalled
		})

		s.env = append(s.env, fmt.Sprint("DECLINED=", declined))
		s.runInBrowser("incident.test.js")

		s.Until("all but the purged order are paid", func() bool { return count(history.Completed) == declined-1 })
		world.Same(t, "keys of reservations", len(reservations.All()), expired+declined)
		world.Same(t, "failed", count(history.Failed), 1)
		world.Same(t, "terminated", count(history.Terminated), stalled)
	})
}
