// Package taskhub opens a hub, runs workers on it, and is its client.
//
//	hub, err := taskhub.Open(ctx, sqlite.File("shop.db"), nil)
//	defer hub.Close()
//	_, err = hub.StartWorker(ctx, reg, nil)
//
//	run, err := taskhub.Start(ctx, hub, Checkout, order, &taskhub.StartOptions{ID: "order-17"})
//	err = taskhub.Raise(ctx, hub, "order-17", Approved, true, nil)
//	receipt, err := run.Result(ctx)
//
// A hub is a named set of queues, histories and leases in one store. Any number
// of processes can open the same hub, as clients, as workers or as both. Package
// task is for writing the code that workers run.
//
// A call's last parameter holds its options, and nil selects the defaults. When
// a call that changes something returns nil, the change is durable. When it
// fails with [ErrInvalid], [ErrExists], [ErrNotFound], [ErrFinished], [ErrLive],
// [ErrNotRewindable], [ErrNotResettable], [ErrBusy], [ErrNoHub] or [ErrClosed], nothing has changed; only [Ask] has an
// exception.
// After any other error the change may or may not have been made: [StartOptions.ID], [RaiseOptions.Key],
// [AskOptions.Key] and [SignalOptions.Key] make it safe to try again. The same holds if the process
// dies during a call. A call on several instances may then have reached only some, and can be repeated.
package taskhub
