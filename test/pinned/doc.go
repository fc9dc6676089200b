// Package pinned holds hubs that releases have stored, and shows that this one carries them on.
//
// A folder of testdata has a SQLite file, a dump of an Azure account, an export of histories and, from format 2 on, a
// dump of a PostgreSQL database. Once released they are never made again, and the orchestrations that they run never
// change, though new ones may be added. A release that stores something new adds an entry to the map releases, and then
// makes the entry's folder with this command, which logs the checksum:
//
//	go test -v -run TestPin -pin
//
// The folders hold this:
//
//   - format1: every kind of step, status and entity of release 1.0.0, with a worker that was killed in mid-commit.
//   - format1-edges: instances in states that only release 1.0.0 could reach, since its defaults were others.
//   - format2: the same as format1, as the release of format 2 writes it.
//   - format2-calls: canceled calls, a lent place, an entity's overflow, a keyed start, and a clean-up after a timeout.
//   - format2-encrypted: values of each form under a key.
//   - format2-limits: what waits in named queues and under limits.
//   - format2-moved: the closed source of a move, beside its target.
//   - format2-resets: resets before and after their first episode, a copy, and a restart under another ID.
//   - format2-schedules: a declared, a paused and a queued schedule, and one that catches up.
//   - format2-talk: requests, streams, progress, a time limit and a next run.
//   - format2-transactions: an activity that has committed its writes and has not reported. Only PostgreSQL has it.
package pinned
