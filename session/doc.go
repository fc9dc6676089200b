// Package session advances instances. It groups a partition's messages by
// instance, triages each batch against the history, has an executor run the
// orchestration, and commits the episode. Instances stay loaded in a bounded
// cache, so an episode costs only its new events.
//
// A message goes from manager.go, which schedules its session, to turn.go: triage.go
// judges it, play.go runs the code, checkpoint.go notes what came of that, and
// atomic.go or stepwise.go commits it.
//
// The decisions are pure: triage says what becomes of each message, and a
// checkpoint says what an episode writes and sends. A [Manager] acts on them,
// through a [Ledger], which also starts and purges instances for clients.
//
// An entity is an instance without a history, whose queue and lock are kept here;
// see desk.go. So are the requests that need no code: control.go and rewind.go.
//
// What repairs a hub is here too: checkup.go, with its rules in diagnosis.go, and orphans.go.
//
// A ledger commits in one of two ways. Where the back end has transactions, the
// history, the status and the messages in and out change together. Elsewhere it
// takes steps, each of which a crash may be the last; see stepwise.go.
//
// It is part of the engine. Programs do not use it directly.
package session
