package instance

import (
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

// An SDK's worker replays the whole history at each turn. If a fan-out took a turn for each few results, its cost would
// grow with the square of its size. So a turn waits for more results, in proportion to the history that it will replay.
const (
	// gatherFrom is the length of a history below which a replay costs too little to wait for anything.
	gatherFrom = 256
	// A turn waits for one result for every eventsPerResult events, so that a fan-out takes a fixed number of turns.
	eventsPerResult = 4
	// These keep the commit of a turn to a moderate size.
	maxGatheredResults = 4096
	maxGatheredBytes   = 2 << 20

	// The wait ends if no result comes for gapPerEvent times the length. That is about what the replay takes, and it is
	// all that a lone result waits.
	gapPerEvent = 10 * time.Microsecond
	longestGap  = 200 * time.Millisecond
	// The whole wait is bounded by the length, and also by the open calls. Code that keeps a few calls open at a time
	// begins new ones only in its turns.
	waitPerEvent = 100 * time.Microsecond
	waitPerCall  = 2 * time.Millisecond
	longestWait  = 2 * time.Second
)

// Gathering says what the next turn waits for. The zero value waits for nothing.
type Gathering struct {
	// LongestWait bounds the whole wait, and LongestGap that for each next result.
	LongestWait, LongestGap time.Duration
	// results and bytes are what is still wanted.
	results, bytes int
}

// Gathering returns what the next turn should wait for, if the code replays its whole history.
func (r *Record) Gathering() Gathering {
	if r.Status() != history.Running || r.IsCodeStalled() {
		return Gathering{}
	}
	return gatheringFor(r.length, r.openCalls)
}

func gatheringFor(length, openCalls int) Gathering {
	if length < gatherFrom {
		return Gathering{}
	}
	return Gathering{
		LongestWait: min(time.Duration(length)*waitPerEvent, time.Duration(openCalls)*waitPerCall, longestWait),
		LongestGap:  min(time.Duration(length)*gapPerEvent, longestGap),
		results:     min(length/eventsPerResult, openCalls, maxGatheredResults),
		bytes:       maxGatheredBytes,
	}
}

// IsWorthwhile reports whether the turn would wait after its first result.
func (g *Gathering) IsWorthwhile() bool { return g.results > 1 }

// Add counts a message that has arrived, and reports whether the turn is to wait for more. Only the result of a call
// ever waits, so an event or a timer begins the turn at once.
func (g *Gathering) Add(e history.Event) (wantsMore bool) {
	g.results--
	g.bytes -= limit.EventSize(e)
	return isKindOfCall(e.Kind.Answers()) && g.results > 0 && g.bytes > 0
}
