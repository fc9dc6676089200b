package instance

import (
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
)

// A loop that continues as new after each event would store all of its unread events again for each one that it reads.
// So a turn may go on with the next executions, and store the events that are left once, at its end.

// A turn begins no further execution once its commit would send this much.
const (
	maxSentInTurn      = 1000
	maxSentBytesInTurn = 16 << 20
)

// openingEvents counts the events that come before the carried ones in a first episode.
const openingEvents = 2

// Carried holds the unread events of an instance between the executions of one turn. Meanwhile the checkpoint has
// neither those events nor a Wake, so its user must end with [Carried.Store].
type Carried struct {
	checkpoint *Checkpoint
	// episode has room for the opening events, and then the carried ones. It is nil once an execution has not continued
	// as new, since the history of that execution holds the events.
	episode []history.Event
	// sentBytes is the size of the payloads in the first sentCounted of the checkpoint's outgoing messages.
	sentBytes, sentCounted int
}

// TakeCarried takes the unread events out of a checkpoint that has just continued as new. It returns nil, and changes
// nothing, unless there are some and all are raised events.
func (c *Checkpoint) TakeCarried() *Carried {
	if !c.hasJustContinued() || len(c.events) == 0 {
		return nil
	}
	for i := range c.events {
		if e := &c.events[i]; e.Kind != history.EventRaised || e.Payload.Blob() != "" {
			return nil
		}
	}
	episode := slices.Concat(make([]history.Event, openingEvents), c.takeBackHeld())
	return &Carried{checkpoint: c, episode: episode}
}

func (c *Checkpoint) hasJustContinued() bool {
	return c.endedExecution != "" && c.IsLive() && !c.HasStarted()
}

// takeBackHeld undoes the holdAndWake with which a continue-as-new ends, and returns the events. The Wake is the last
// of the outgoing messages.
func (c *Checkpoint) takeBackHeld() []history.Event {
	held := c.events
	c.clearHistory()
	c.outgoing = c.outgoing[:len(c.outgoing)-1]
	return held
}

// Episode returns the first episode of the next execution. Version is that of the code which will play it.
func (k *Carried) Episode(version string) []history.Event {
	copy(k.episode, k.checkpoint.FirstEpisode(nil, version))
	return k.episode
}

// Record records the outcome of [Carried.Episode], and reports whether the turn is to go on with another execution.
// A loop that reads no event gets no further execution, since it might never end.
func (k *Carried) Record(out executor.Outcome) (goesOn bool) {
	c, before := k.checkpoint, k.episode
	played := before[:len(before)-out.Unplayed]
	c.countBytes(played[openingEvents:]...)
	c.RecordEpisode(played, c.WithinLimits(played, out))
	if !c.hasJustContinued() {
		k.episode = nil
		c.keepUnplayed(before[len(played):])
		return false
	}
	// What the code has left unread takes the last places of what it has played, so the other events need not move.
	unread := c.takeBackHeld()
	k.episode = before[len(played)-len(unread)-openingEvents:]
	copy(k.episode[openingEvents:], unread)
	return len(k.episode) > openingEvents && len(k.episode) < len(before) && k.hasRoomToSend()
}

// keepUnplayed adds events to the history of an execution that has failed where its code wanted to continue as new.
func (c *Checkpoint) keepUnplayed(events []history.Event) {
	c.countBytes(events...)
	c.appendEvents(events...)
	c.countUnread(events)
}

func (k *Carried) hasRoomToSend() bool {
	c := k.checkpoint
	for _, m := range c.outgoing[k.sentCounted:] {
		k.sentBytes += limit.EventSize(m.Event)
	}
	k.sentCounted = len(c.outgoing)
	return len(c.outgoing)+c.summary.Items < maxSentInTurn && k.sentBytes < maxSentBytesInTurn
}

// Store leaves the next execution, if there is one, stored but not started.
func (k *Carried) Store() {
	if k.episode == nil {
		return
	}
	unread := k.episode[openingEvents:]
	k.checkpoint.countBytes(unread...)
	k.checkpoint.holdAndWake(unread)
}
