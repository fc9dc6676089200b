// Package schedule has the rules of schedules. It does no I/O, and is told the time.
//
//   - A [Timing] says which times are due (timing.go and cron.go).
//   - A [Definition] adds what to start, and what to do about overlap and downtime (definition.go).
//   - A [State] is all that a hub stores of one schedule (state.go). A [Turn] changes the state: for a time that has
//     come due (turn.go), for a run that has ended (runs.go), or for a client (change.go).
//   - [Declarations] and a [Declarer] decide which worker's code a declared schedule follows (declare.go).
//
// Each due time passes through a state once. It is either skipped, with a reason, or it waits in the line until it is
// started. The state remembers the periods in which it has started all times, so a backfill repeats none of those,
// whatever has become of their instances.
//
// The engine keeps each state in a record, like an entity. That record sends itself a Wake for its next time, and each
// run reports its end to the record.
package schedule
