// Package queue sends, locks and finishes messages on a back end's queues. Packages controlqueue and workitem choose
// the routes, and decide what becomes of each message that they receive.
//
// A [Client] sends. A [LockKeeper] receives for one worker, and renews the lock on each [Delivery] until that is
// finished: deleted, released to its queue, or set aside as a dead letter.
//
// A message is delivered at least once. If its worker dies, its lock runs out or another worker ends it, and it is
// delivered again. A message that keeps killing workers is found out, as isolate.go explains.
//
// Three short cuts spare requests when the sender and the receiver are in one process. None of them can lose a message:
//
//   - A message is stored already locked, and handed over in memory (batch.go).
//   - An activity's result is not stored. Its work item stays locked until the result has taken effect (answer.go).
//   - An activity is not stored while its sender can send it again after a crash (unsent.go).
package queue
