package storage

import (
	"context"
	"math/rand/v2"
)

// Signs lets workers show each other that their processes are alive, by holding something that ends with a process. The
// others then need not wait for a dead worker's leases and locks to run out. A worker that shows no sign is never taken
// for dead, and neither is one that is only frozen.
//
// A back end only reports what it sees. What follows from that is decided in package worker.
type Signs interface {
	// Show brings a worker's sign up to date. If this process cannot give a sign just now, the sign is not listed
	// afterwards.
	Show(ctx context.Context, sign Sign) error
	// List returns the state of each sign that has been shown, and not removed since.
	List(ctx context.Context) (map[Sign]SignState, error)
	// Remove takes a sign off the list. It is no error if the sign is gone.
	Remove(ctx context.Context, sign Sign) error
	// EndLocks ends the locks that a worker's readers have on work items, exactly as if their time had run out.
	// A back end with signs has Traits.ControlLocksYield, so no other lock is in anybody's way.
	EndLocks(ctx context.Context, sign Sign) error
}

// SignState is what a back end can tell of the process that has shown a sign.
type SignState int

const (
	// Outdated is a sign that says nothing, such as one from before a restart of the server, or a copy of one.
	Outdated SignState = iota
	// Alive is the sign of a process that exists, although it may be frozen.
	Alive
	// Disconnected is the sign of a process whose connection has ended. The process may be alive.
	Disconnected
	// Missing is like Disconnected. But the process has also reached the store from this host and by the same address
	// as the caller does. The caller could see the process if it existed, and finds none.
	Missing
	// Dead is the sign of a process that has surely ended.
	Dead
)

// Sign names one worker from its start until its end, in its leases and in its locks. Zero is no sign.
type Sign int64

// The ID of a reader has its worker's sign in the upper bits, and a number in the lower ones.
const (
	signBits         = 44
	readerNumberBits = 18
	lastReaderNumber = 1<<readerNumberBits - 1
)

// NewSign returns a random sign, which is never zero.
func NewSign() Sign { return 1 + rand.N[Sign](1<<signBits-1) }

// Reader returns the ID of one of the worker's readers, for [Lock.Reader]. The ID is negative. Readers without a sign,
// such as those of earlier releases, have positive IDs, so their locks are never taken for a dead worker's.
func (s Sign) Reader(number int64) int64 {
	return -(int64(s)<<readerNumberBits | number&lastReaderNumber)
}

// Readers returns the lowest and the highest ID that [Sign.Reader] can return.
func (s Sign) Readers() (lowest, highest int64) { return s.Reader(lastReaderNumber), s.Reader(0) }
