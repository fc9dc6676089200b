// Package headroom asks the Go runtime for memory ahead of need, where growing by need is measurably slow.
// The figures are in docs/performance.md.
package headroom

import "sync"

// Heap makes the heap count as 8 MiB larger, once in a process. A busy worker or a move keeps so little that a small
// program would otherwise collect garbage sixty times a second, and a library must not change the collector's settings.
func Heap() { ballast() }

// ballast is never touched, so the system does not have to back it with memory.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 8<<20) })
