package move

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/taskhub-go/durable/history"
)

// seenSets holds, by instance ID, the IDs of the messages that the latest receivers have had.
type seenSets = lru.Cache[string, map[string]bool]

func newSeenSets() *seenSets {
	const receivers = 256
	sets, _ := lru.New[string, map[string]bool](receivers) // New refuses only a size below one.
	return sets
}

// hasTakenEffect reports whether a message is a copy of one that its receiver has had, and could start something once
// that receiver is purged. The source would refuse such a copy by a tombstone, which the target may never have.
func (p *pass) hasTakenEffect(ctx context.Context, m *history.Message) (bool, error) {
	isStart := m.Event.Kind == history.ExecutionStarted
	// A client's start begins nothing without a reservation, and is what wakes its instance.
	mayStartSomething := (isStart && m.From.InstanceID != "") || (!isStart && m.To.Incarnation == "")
	if !p.source.Hub.Redelivers() || !mayStartSomething {
		return false, nil
	}
	id := m.To.InstanceID
	seen, isKnown := p.seen.Get(id)
	if !isKnown {
		receiver, err := p.source.Hub.Instances().Load(ctx, id)
		if err != nil {
			return false, unreadableRecord(id, err)
		}
		seen = map[string]bool{}
		for _, s := range receiver.Seen {
			seen[s.MessageID] = true
		}
		p.seen.Add(id, seen)
	}
	return seen[m.ID], nil
}
