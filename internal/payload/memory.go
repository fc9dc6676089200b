package payload

import (
	"runtime"
	"runtime/metrics"
)

const (
	// LargeBytes is the size from which a payload's copies matter to the memory of a process.
	LargeBytes = 256 << 10
	// leastGrowth is how much the heap must have grown before CollectCopies acts.
	leastGrowth = 32 << 20
)

// CollectCopies frees the copies that handling a payload of this size has left behind, if it is large.
//
// By itself the collector lets the heap double, so a gibibyte of payloads in use would cost two. But payloads
// hold no pointers, and a collection takes only as long as the part of the heap that does. So CollectCopies runs
// a collection when the heap has grown by the size of that part. For each byte, that costs no more than the
// collector's own pace does without payloads.
func CollectCopies(payloadBytes int) {
	if payloadBytes < LargeBytes {
		return
	}
	samples := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/gc/scan/total:bytes"},
	}
	metrics.Read(samples)
	allocated := samples[0].Value.Uint64()
	live := samples[1].Value.Uint64()
	withPointers := samples[2].Value.Uint64()
	if allocated >= live+max(withPointers, leastGrowth) {
		runtime.GC()
	}
}
