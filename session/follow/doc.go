// Package follow serves the clients that wait for a commit of an instance: for the reply to a request, or for the next
// items of a stream.
//
// Such a client reads the instance's head, and reads it again whenever there is news. News comes from a worker in this
// process, from a notice of the store, or from one poller that compares revisions for all the clients. The clients of
// one instance share their reads. No worker ever waits for a client.
//
// The same poller serves the clients that wait for a status; see [Wait].
//
// The package is part of the engine. Programs use taskhub.Ask and taskhub.Read.
package follow
