// Package allowed keeps the rules, in ways that look like breaches.
package allowed

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/task"
)

const (
	Order   = task.Orchestration[map[string]int, int]("Order")
	Ship    = task.Activity[string, int]("Ship")
	Account = task.Entity[int]("Account")
	Deposit = task.Operation[int, int, int]("Deposit")
)

var (
	word  = regexp.MustCompile(`\w+`)
	calls atomic.Int64
)

func register(reg *task.Registry) {
	Ship.Register(reg, func(context.Context, string) (int, error) { return time.Now().Day(), nil })
	Deposit.Register(reg, Account, func(*task.EntityContext, *int, int) (int, error) { return os.Getpid(), nil })
	Order.Register(reg, func(ctx *task.Context, _ map[string]int) (int, error) {
		inside := func(context.Context, string) (int, error) { return rand.Int(), nil }
		task.Activity[string, int]("Inside").Register(reg, inside)
		return Ship.Call(ctx, "kettle").Await()
	})
}

func library(ctx *task.Context) {
	_ = fmt.Sprint(word.FindString("a"), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), ctx.Now().Add(time.Hour))
	_ = fmt.Errorf("%s: %w", http.StatusText(http.StatusOK), os.ErrNotExist)
	_ = os.IsNotExist(nil)
	_ = rand.New(rand.NewPCG(1, 2)).IntN(6)
	_, _ = time.LoadLocation("Europe/Paris")
	fmt.Fprintln(&strings.Builder{}, "text")
	calls.Add(1)
}

func loggers(ctx *task.Context) {
	ctx.Slog().With("a", 1).InfoContext(context.Background(), "text", slog.Int("b", 2))
	ctx.Logger().Named("a").Info("text", zap.Int("b", 2))
	ctx.Logger().Sugar().Infof("%d", 1)
	note(ctx.Slog())
}

func note(log *slog.Logger) { log.Info("text") }

func total(stock map[string]int) (sum int) {
	for _, n := range stock {
		sum += n
	}
	return sum
}

func describe(ctx *task.Context, item string) { ctx.Slog().Info(item, "at", ctx.Now()) }

func loops(ctx *task.Context, stock map[string]int) {
	futures := map[string]*task.Future[int]{}
	for _, item := range slices.Sorted(maps.Keys(stock)) {
		futures[item] = Ship.Call(ctx, item)
		total(stock)
	}
	for item, future := range futures {
		stock[item], _ = future.Await()
		describe(ctx, item)
	}
	var items []string
	for item := range stock {
		items = append(items, item)
	}
	sort.Strings(items)
	for _, item := range items {
		Ship.Call(ctx, item)
	}
	collected := slices.Collect(maps.Keys(stock))
	slices.Sort(collected)
	for _, item := range collected {
		Ship.Call(ctx, item)
	}
}

func byPosition(ctx *task.Context, positions map[string]int) {
	items := make([]string, len(positions))
	for item, position := range positions {
		items[position] = item
	}
	for i := 0; i < len(positions); i++ {
		Ship.Call(ctx, items[i])
	}
	for _, item := range items {
		Ship.Call(ctx, item)
	}
}

// A pricer and age get the real clock in an activity, and the orchestration's clock in an orchestration.
type pricer struct{ now func() time.Time }

func (p pricer) price() int { return p.now().Day() }

func age(now func() time.Time) int { return now().Year() }

func activity(context.Context) int   { return pricer{now: time.Now}.price() + age(time.Now) }
func injected(ctx *task.Context) int { return pricer{now: ctx.Now}.price() + age(ctx.Now) }
