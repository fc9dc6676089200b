// Package world runs the real engine in tests, on each back end and under a fake clock.
//
// A [World] is one empty hub. A test registers code in it, and opens the hub as often as it needs. Each opening is a
// [Process], which stands for a client or a worker, and whose storage calls the test can delay, fail or cut off:
//
//	func TestResultIsDoubled(t *testing.T) {
//		world.OnEach(t, func(w *world.World) {
//			w.RegisterBasics()
//			world.Main.Register(w.Registry, world.DoubleOnce)
//			p := w.Serve()
//			run := world.Start(p, world.Main, "a", 21)
//			world.Same(w, "result", world.Result(w, run), 42)
//		})
//	}
//
// Every helper ends the test if it meets an error. A test also fails if a goroutine outlives it, and a test that has
// failed prints the last lines that its hub has logged.
//
// The TestMain of a package that uses this one must call [RunTests].
package world
