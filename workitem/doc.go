// Package workitem carries activities to whichever worker has room, and their outcomes back.
//
// A [Dispatcher] receives work items, admits each, and gives it to a [Runner]. The runner ends with [Item.Finish], or
// gives the item back. A work item stays locked until its outcome is safe. If its worker dies, the lock ends and
// another worker runs the activity again.
//
// Where the store sorts, a worker receives only the activities that it has code and room for. An activity that nobody
// takes is found by a sweep, as unserved.go explains. One that has a limit comes with its place, and gives that back
// with its outcome (place.go).
//
// An activity that was called off does not begin. Its instance is read after every wait, whether in the queue or in the
// worker, so that the activity cannot begin after a commit that has called it off.
//
// A work item is never simply dropped. It may be all that is left to wake an instance whose worker died in the middle
// of a checkpoint, so some message to the instance always takes its place.
//
// The package is part of the engine. Programs do not use it directly.
package workitem
