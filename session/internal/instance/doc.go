// Package instance holds the rules of one instance. It decides, and does no I/O: it reads no store, runs no code and
// looks at no clock.
//
// A [Record] is an instance as it was last read or committed. [Triage] says what becomes of each message to it.
// A [Checkpoint] takes in the messages that run and the outcome of the code, changes the record, and collects what the
// commit must write and send. Other packages change a record only through these methods.
//
// A checkpoint changes its record ahead of the commit. If the commit fails, the caller must drop the record and read it
// again. So a crash loses nothing here that was not about to be decided again.
//
// The files are grouped by subject:
//
//   - What is stored: record.go, state.go, index.go, seen.go, encode.go and unreadable.go.
//   - What becomes of a message: verdict.go, triage.go and triage_start.go.
//   - The life of an orchestration: checkpoint.go, and then start.go, accept.go, control.go, episode.go, steps.go,
//     children.go, end.go and purge.go.
//   - What it waits for: pending.go and stall.go.
//   - Talking to it: replies.go, streams.go, stream_writers.go, documents.go and nextrun.go.
//   - Its time limit: timelimit.go.
//   - Calls that are called off: calloff.go, caller.go, rewind_calloff.go and unwanted.go.
//   - Entities: entity_*.go for the entity's side, and sections.go and entity_send.go for its callers.
//   - Limits: limit_*.go for the record of a key, and place.go for those who ask it for places.
//   - Rewinds: rewind_*.go. Begin with rewind_plan.go.
//   - Resets, which are made of the parts of a rewind: reset_*.go. Begin with reset_plan.go.
//   - What the Durable Task Framework has written: dtfx.go.
package instance
