// Package commit loads, creates, commits and purges the records of instances. Package instance decides what a commit
// holds, and this package makes that durable.
//
// Every commit is conditional on the revision of the record that it was decided on. So of two writers only one
// succeeds, and a worker that has lost its partition can do no harm.
//
// A [Store] commits in one of two ways:
//
//   - Where the back end has transactions, the history, the status and the messages in and out change together. A crash
//     leaves nothing behind. See atomic.go.
//   - Elsewhere it takes steps, and a crash may come after any of them. The record then says what is left to do, and
//     whoever loads it next does that. This is called settling the record. See stepwise.go.
//
// The package is part of the engine. Programs do not use it directly.
package commit
