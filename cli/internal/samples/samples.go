// Package samples holds the orchestrations that the demo and "worker --samples" run.
// Their activities only pretend to call other systems.
package samples

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/task"
)

// The samples' names.
const (
	Hello    = task.Orchestration[string, string]("Hello")
	SayHello = task.Activity[string, string]("SayHello")

	ProcessOrder   = task.Orchestration[Order, Shipment]("ProcessOrder")
	ReserveStock   = task.Activity[Order, string]("ReserveStock")
	ChargePayment  = task.Activity[Order, string]("ChargePayment")
	CreateShipment = task.Activity[Order, string]("CreateShipment")

	ApproveOrder = task.Orchestration[Order, Shipment]("ApproveOrder")
	Approved     = task.Event[bool]("Approved")
)

// Shipment is the result of an order.
//
//json:label sample/shipment
type Shipment struct {
	OrderID     string `json:"orderId"`
	Reservation string `json:"reservation"`
	Payment     string `json:"payment"`
	Tracking    string `json:"tracking"`
}

// Set is some of the samples. It is the value of a flag.
type Set uint8

// The sets. Shipments is the one activity that Orders lacks.
const (
	None Set = iota
	Orders
	Shipments
	All = Orders | Shipments
)

var setNames = []string{"", "orders", "shipments", "all"}

func (s Set) String() string { return setNames[s] }

// Type names the flag's value.
func (Set) Type() string { return "SET" }

// Set also takes what a flag that is on or off does.
func (s *Set) Set(text string) error {
	i := slices.Index(setNames, text)
	if on, err := strconv.ParseBool(text); err == nil && on {
		*s = All
	} else if err == nil || i >= 0 {
		*s = Set(max(i, 0))
	} else {
		return errors.New("use all, orders or shipments")
	}
	return nil
}

// Register adds some samples to reg. The counter that it returns rises with each
// step of an order that succeeds in this process.
func Register(reg *task.Registry, set Set) *atomic.Int64 {
	steps := new(atomic.Int64)
	if set&Orders != 0 {
		Hello.Register(reg, func(ctx *task.Context, name string) (string, error) { return SayHello.Call(ctx, name).Await() })
		SayHello.Register(reg, func(_ context.Context, name string) (string, error) { return "Hello, " + name + "!", nil })
		ProcessOrder.Register(reg, processOrder)
		ApproveOrder.Register(reg, approveOrder)
		ReserveStock.Register(reg, service("RES", steps))
		ChargePayment.Register(reg, service("PAY", steps))
	}
	if set&Shipments != 0 {
		CreateShipment.Register(reg, service("TRK", steps))
	}
	return steps
}

// approveOrder waits up to three days for a person, and then has a child process the order.
func approveOrder(ctx *task.Context, o Order) (Shipment, error) {
	if err := o.check(); err != nil {
		return Shipment{}, fmt.Errorf("invalid order: %w; an order looks like %s", err, OrderExample)
	}
	approval, deadline := Approved.Wait(ctx), ctx.Timer(72*time.Hour)
	if first, err := task.First(ctx, approval, deadline); err != nil || first == deadline {
		return Shipment{}, cmp.Or(err, errors.New("nobody answered in three days"))
	}
	if yes, err := approval.Await(); err != nil || !yes {
		return Shipment{}, cmp.Or(err, errors.New("the order was refused"))
	}
	return ProcessOrder.Call(ctx, o).Await()
}

func processOrder(ctx *task.Context, o Order) (Shipment, error) {
	if err := o.check(); err != nil {
		return Shipment{}, fmt.Errorf("invalid order: %w", err)
	}
	s := Shipment{OrderID: string(o.ID)}
	for _, step := range []struct {
		activity task.Activity[Order, string]
		result   *string
		status   string
	}{
		{ReserveStock, &s.Reservation, "reserved"},
		{ChargePayment, &s.Payment, "paid"},
		{CreateShipment, &s.Tracking, "shipped"},
	} {
		var err error
		*step.result, err = step.activity.Call(ctx, o, task.Retry{MaxAttempts: 5, FirstDelay: 100 * time.Millisecond}).Await()
		if err != nil {
			return Shipment{}, err
		}
		if err := task.SetCustomStatus(ctx, step.status); err != nil {
			return Shipment{}, err
		}
	}
	return s, nil
}

// service stands in for a remote system that takes a moment and honours
// idempotency keys: asked twice with one key, it gives the same reference.
func service(prefix string, steps *atomic.Int64) func(context.Context, Order) (string, error) {
	return func(ctx context.Context, _ Order) (string, error) {
		h := fnv.New32a()
		_, _ = h.Write([]byte(task.Info(ctx).Key)) // never fails
		if err := poll.Sleep(ctx, time.Duration(80+h.Sum32()%80)*time.Millisecond); err != nil {
			return "", err
		}
		steps.Add(1)
		return fmt.Sprintf("%s-%08X", prefix, h.Sum32()), nil
	}
}
