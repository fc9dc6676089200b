// Package session gives instances their turns on a worker.
//
// A session is an instance with the messages that wait for it. A [Manager] receives the messages of the partitions that
// its worker holds, and schedules one turn at a time for each session. A turn has these steps:
//
//  1. Load the record, unless it is cached, and triage the messages (batch.go).
//  2. Run the code of the orchestration (orchestration.go and play.go) or of the entity (entity.go), and note its
//     outcome in a checkpoint. The record of a limit's key has no code, and gives out places instead (limit.go).
//  3. Commit the checkpoint, settle the record, and delete the messages that have taken effect (turn.go and acks.go).
//
// Code that replays its whole history at each turn first gathers results, if that history is long (gather.go).
//
// Package instance has the rules of those steps, and package commit does the reading and the writing.
//
// A session stays cached between its turns, with its code parked, so that an episode costs only its new events. The
// cache is never trusted: a commit is conditional on the record's revision, and no message is dropped before the record
// has been found current. So a crash, or the loss of a partition, costs only a replay.
//
// The package is part of the engine. Programs do not use it directly.
package session
