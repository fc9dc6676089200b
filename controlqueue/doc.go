// Package controlqueue carries messages to instances. All the messages of an instance go to one of the hub's control
// queues, which a hash of its ID chooses. Only the worker that leases that partition reads the queue.
//
// A worker receives through a [Buffer], which bounds the messages that it holds. Package session decides what becomes
// of each. A message stays locked until it has taken effect or is disposed of, so after a crash it is delivered again.
//
// A timer is a message that stays hidden until it is due. A timer that is longer than the store can hide a message
// comes up early, and is hidden again.
//
// The package is part of the engine. Programs do not use it directly.
package controlqueue
