// Package samples holds the orchestrations that the demo and "worker --samples" run.
// Their activities only pretend to call other systems.
package samples

import (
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

// The sets are bits. Shipments is the activity CreateShipment, and Orders is everything else.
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

// Set takes the name of a set. It also takes true for all and false for none, as a flag that is on or off does.
func (s *Set) Set(text string) error {
	if i := slices.Index(setNames, text); i >= 0 {
		*s = Set(i)
		return nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return errors.New("use all, orders or shipments")
	}
	*s = None
	if on {
		*s = All
	}
	return nil
}

// Register adds some samples to reg. The counter that it returns rises with each
// step of an order that succeeds in this process.
func Register(reg *task.Registry, set Set) *atomic.Int64 {
	steps := new(atomic.Int64)
	if set&Orders != 0 {
		Hello.Register(reg, hello)
		SayHello.Register(reg, sayHello)
		ProcessOrder.Register(reg, processOrder)
		ApproveOrder.Register(reg, approveOrder)
		ReserveStock.Register(reg, fakeService("RES", steps))
		ChargePayment.Register(reg, fakeService("PAY", steps))
	}
	if set&Shipments != 0 {
		CreateShipment.Register(reg, fakeService("TRK", steps))
	}
	return steps
}

func hello(ctx *task.Context, name string) (string, error) {
	return SayHello.Call(ctx, name).Await()
}

func sayHello(_ context.Context, name string) (string, error) {
	return "Hello, " + name + "!", nil
}

// approveOrder waits up to three days for a person, and then has a child process the order.
func approveOrder(ctx *task.Context, o Order) (Shipment, error) {
	if err := o.check(); err != nil {
		return Shipment{}, fmt.Errorf("invalid order: %w; an order looks like %s", err, OrderExample)
	}
	approval := Approved.Wait(ctx)
	deadline := ctx.Timer(72 * time.Hour)
	first, err := task.First(ctx, approval, deadline)
	if err != nil {
		return Shipment{}, err
	}
	if first == deadline {
		return Shipment{}, errors.New("nobody answered in three days")
	}
	approved, err := approval.Await()
	if err != nil {
		return Shipment{}, err
	}
	if !approved {
		return Shipment{}, errors.New("the order was refused")
	}
	return ProcessOrder.Call(ctx, o).Await()
}

func processOrder(ctx *task.Context, o Order) (Shipment, error) {
	if err := o.check(); err != nil {
		return Shipment{}, fmt.Errorf("invalid order: %w", err)
	}
	reservation, err := takeStep(ctx, ReserveStock, o, "reserved")
	if err != nil {
		return Shipment{}, err
	}
	payment, err := takeStep(ctx, ChargePayment, o, "paid")
	if err != nil {
		return Shipment{}, err
	}
	trackingCode, err := takeStep(ctx, CreateShipment, o, "shipped")
	if err != nil {
		return Shipment{}, err
	}
	return Shipment{OrderID: string(o.ID), Reservation: reservation, Payment: payment, Tracking: trackingCode}, nil
}

// takeStep calls an activity with retries, and then sets the order's custom status.
func takeStep(ctx *task.Context, activity task.Activity[Order, string], o Order, status string) (string, error) {
	reference, err := activity.Call(ctx, o, task.Retry{MaxAttempts: 5, FirstDelay: 100 * time.Millisecond}).Await()
	if err != nil {
		return "", err
	}
	return reference, task.SetCustomStatus(ctx, status)
}

// fakeService stands in for a remote system that takes a moment and honours idempotency keys: asked twice with one key,
// it gives the same reference.
func fakeService(prefix string, steps *atomic.Int64) func(context.Context, Order) (string, error) {
	return func(ctx context.Context, _ Order) (string, error) {
		h := fnv.New32a()
		_, _ = h.Write([]byte(task.Info(ctx).Key)) // A hash never fails to write.
		reference := h.Sum32()
		delay := time.Duration(80+reference%80) * time.Millisecond
		if err := poll.Sleep(ctx, delay); err != nil {
			return "", err
		}
		steps.Add(1)
		return fmt.Sprintf("%s-%08X", prefix, reference), nil
	}
}
