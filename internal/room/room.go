// Package room asks the Go runtime for memory ahead of need, where growing by need is slow,
// and gives back early what large payloads leave behind.
package room

import "sync"

// Stack gives the calling goroutine a stack of 16 KiB. At its start that is one quick
// copy, where growing by need would copy many frames three times over.
func Stack() { frame(false) }

// DeepStack is [Stack] with 32 KiB.
func DeepStack() { deepFrame(false) }

// frame has the room whether or not it uses it, and so need not clear it.
//
//go:noinline
func frame(use bool) {
	if use {
		var room [12 << 10]byte
		keep(room[:])
	}
}

//go:noinline
func deepFrame(use bool) {
	if use {
		var room [24 << 10]byte
		keep(room[:])
	}
}

//go:noinline
func keep([]byte) {}

// Heap makes the heap count as 8 MiB larger, once in a process. A busy worker keeps so little
// that a small program would otherwise collect garbage sixty times a second, and a library
// must not change the collector's settings. The block is never touched.
func Heap() { ballast() }

var ballast = sync.OnceValue(func() []byte { return make([]byte, 8<<20) })
