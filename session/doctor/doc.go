// Package doctor finds and repairs instances that nothing will wake or whose status is wrong. It also removes the
// tombstones and blobs that crashes have left behind.
//
// The doctor is safe beside running workers. It compares records with a scan of the queues, and a scan is no snapshot.
// So an instance that seems faulty is only a suspect. It is reported if it has stayed the same across a second scan,
// and still seems faulty.
//
// A repair only sends again what a crash could also send twice, so receivers drop whatever turns out to be a copy.
// The one exception is marked, and needs [AllRepairs]. A run keeps nothing in the store, so after a crash the next run
// just begins again.
//
// The package is part of the engine. Programs use Hub.Doctor in package taskhub.
package doctor
