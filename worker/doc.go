// Package worker runs users' code for a hub. It runs orchestrations and entities for the partitions that it leases, and
// activities from the queue that all workers share. It wires together packages partition, session and workitem, and
// itself owns the running of activities: their contexts, time limits and heartbeats, and the memory of their results.
//
// While another app holds the hub's app lease, a worker stands by and runs nothing.
//
// A worker stops in this order: it stops fetching and gives up its partitions, waits for running activities while it
// still renews their locks, and releases what is left. Nothing that stopping interrupts is recorded as a failure.
// A worker keeps nothing that a crash could lose. Other workers take over as soon as they notice its death (signs.go
// and verdict.go), and at the latest when its leases and locks run out.
//
// The package is part of the engine. Programs start a worker with Hub.StartWorker in package taskhub.
package worker
