// Package move moves a hub, with all that it holds, to another store or to another number of partitions.
//
// Each of the two hubs has a fence, which keeps it from being opened or written, and which changes only by a swap of
// its known value. A move takes these steps, and the process may die between any two:
//
//  1. Read all of the source, and refuse if anything cannot be carried. Nothing has changed yet.
//  2. Fence the source as Leaving, under a new attempt. An earlier attempt can then no longer take step 5.
//  3. Create the target as Arriving. If an earlier attempt has left one, delete that first.
//  4. Copy everything, and check the copy.
//  5. Mark the source as Copied. This is the commit point.
//  6. Lift the fence of the target.
//  7. Mark the source as Moved.
//
// Running the move again starts over before step 5, and goes on after it. An undo lifts the fence of the source, but
// only once the target can never open: either the source is Leaving, or the target has gone from Arriving to Abandoned.
// So at no time can both hubs run.
//
// The copy is made above the back ends, from the parts that every hub has. The two stores may commit in different
// ways: messages.go and records.go say what that takes. The source may hide messages: see hidden.go.
//
// The package is part of the engine. Programs do not use it directly.
package move
