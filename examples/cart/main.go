// Cart keeps a shopping cart in an instance. The cart's first item creates it, and it answers each change with the new
// total, or refuses the change.
//
//	go run ./examples/cart
//
// With arguments it is a worker binary, which has all the commands of taskhub.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/taskhub-go/durable/cli"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// Line adds so many of a product to a cart, or takes them out if Count is negative.
type Line struct {
	Product string `json:"product"`
	Count   int    `json:"count"`
}

const (
	// Cart returns the total, in cents, at which it was checked out.
	Cart     = task.Orchestration[struct{}, int]("Cart")
	Added    = task.Event[Line]("Added")
	Change   = task.Request[Line, int]("Change")
	CheckOut = task.Request[struct{}, int]("CheckOut")
	// Totals lets another window of the same customer follow the cart.
	Totals = task.Stream[int]("Totals")

	ErrRefused = task.ErrorCode("Refused")
)

var cents = map[string]int{"tea": 450, "kettle": 2900}

// contents holds the count of each product.
type contents map[string]int

func (c contents) apply(ctx *task.Context, line Line) error {
	if cents[line.Product] == 0 {
		return fmt.Errorf("%w: the shop has no %s", ErrRefused, line.Product)
	}
	if c[line.Product]+line.Count < 0 {
		return fmt.Errorf("%w: the cart has only %d of %s", ErrRefused, c[line.Product], line.Product)
	}
	c[line.Product] += line.Count
	return Totals.Send(ctx, c.total())
}

func (c contents) total() (sum int) {
	for product, count := range c {
		sum += count * cents[product]
	}
	return sum
}

func cart(ctx *task.Context, _ struct{}) (int, error) {
	items := contents{}
	task.Go(ctx, func(ctx *task.Context) (struct{}, error) { return struct{}{}, takeAdded(ctx, items) })
	task.Go(ctx, func(ctx *task.Context) (struct{}, error) { return struct{}{}, answerChanges(ctx, items) })

	checkOut, err := CheckOut.Wait(ctx).Await()
	if err != nil {
		return 0, err
	}
	return items.total(), checkOut.Reply(items.total(), nil)
}

func takeAdded(ctx *task.Context, items contents) error {
	for {
		line, err := Added.Wait(ctx).Await()
		if err != nil {
			return err
		}
		if err := items.apply(ctx, line); err != nil {
			ctx.Slog().Warn("an item is left out", "error", err) // An event has nobody to tell.
		}
	}
}

func answerChanges(ctx *task.Context, items contents) error {
	for {
		request, err := Change.Wait(ctx).Await()
		if err != nil {
			return err
		}
		refusal := items.apply(ctx, request.Input)
		if err := request.Reply(items.total(), refusal); err != nil {
			return err
		}
	}
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	Cart.Register(reg, cart)
	return reg
}

func main() {
	if len(os.Args) > 1 {
		cli.Main(registry(), nil)
	}
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("cart.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, registry(), nil); err != nil {
		return err
	}

	// There is no cart yet, so this starts one. Its time limit ends a cart that is never checked out.
	const id = "cart-7"
	start := &taskhub.StartOptions{ID: id, Timeout: 30 * 24 * time.Hour}
	if _, err := taskhub.RaiseOrStart(ctx, hub, Cart, struct{}{}, Added, Line{"tea", 1}, start); err != nil {
		return err
	}

	doubleClick := rand.Text()
	for _, click := range []struct {
		key  string
		line Line
	}{
		{rand.Text(), Line{"tea", 2}},
		{doubleClick, Line{"kettle", 1}},
		{doubleClick, Line{"kettle", 1}},
		{rand.Text(), Line{"tea", -5}},
	} {
		total, err := taskhub.Ask(ctx, hub, id, Change, click.line, &taskhub.AskOptions{Key: click.key})
		switch {
		case errors.Is(err, ErrRefused):
			fmt.Fprintf(out, "%+d %s: %v\n", click.line.Count, click.line.Product, err)
		case err != nil:
			return err
		default:
			fmt.Fprintf(out, "%+d %s: the total is %d\n", click.line.Count, click.line.Product, total)
		}
	}

	total, err := taskhub.Ask(ctx, hub, id, CheckOut, struct{}{}, nil)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "checked out at", total)
	return nil
}
