// Package sim holds the simulation: the real engine, with several workers and
// clients on a fake clock, over a store that misbehaves. It has only tests.
//
// A seed makes a plan: a store, settings, random programs with what clients do to
// them, the rates of faults, and whether the code changes meanwhile. An auditor
// below the faults sees every commit as it lands, and holds it against the
// guarantees and a model of the programs. Then the faults stop, everything must
// finish, and a purge must leave nothing. The time in which faults occur is called
// the storm.
//
//	go test ./test/sim -run Seeds -from 1234 -seeds 1 -count 20
//
// A seed fixes the plan and the stream of random numbers. It does not fix the
// order of goroutines, the engine's jitter or its IDs, so the faults of two runs
// hit other calls, and a failure may take some runs to come back.
package sim
