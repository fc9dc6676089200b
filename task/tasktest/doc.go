// Package tasktest runs an orchestration in a plain Go test, with no store and no
// waiting: a timer of 30 days takes milliseconds.
//
//	func TestCheckoutChargesOnceApproved(t *testing.T) {
//		reg := task.NewRegistry()
//		Checkout.Register(reg, checkout)
//
//		kit := tasktest.New(t, reg)
//		tasktest.Fake(kit, Charge, func(context.Context, Order) (Receipt, error) { return Receipt{ID: "r1"}, nil })
//		tasktest.Raise(kit, 48*time.Hour, Approved, true)
//
//		receipt, err := tasktest.Run(kit, Checkout, order)
//		calls := tasktest.Calls(kit, Charge)
//		…
//	}
//
// It is the real engine, on a hub in memory and the fake clock of
// [testing/synctest]. So an activity that sleeps takes no real time either, and
// [Run] cannot be called from within another such bubble.
//
// The code is replayed from its history after each wait, and at the end the whole run is
// repeated and compared, inputs included. Code that breaks the rules of replay
// then fails the test. So does a name that is neither registered nor faked, and an
// instance that never finishes.
package tasktest
