// Package control serves the requests of clients that need none of the users' code: terminate, cancel, suspend,
// resume, rewind and reset, the erasing of an entity, and the explanation of a wait. A worker's turns call it too, for
// the same requests when those come as messages.
//
// A client commits a request itself where it can, so that the request has taken effect when the call returns. Where the
// store cannot commit atomically, the client first enqueues the request. A crash then leaves a message from which a
// worker finishes the job, and a worker that comes second finds nothing left to do. Only a client commits
// a reset, so there the message just has a worker finish a commit that has landed.
//
// The package is part of the engine. Programs do not use it directly.
package control
