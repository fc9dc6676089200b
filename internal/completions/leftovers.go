package completions

import (
	"slices"
	"sync"

	"github.com/taskhub-go/durable/internal/storage"
)

// maxLeftovers is how many listings can go on at once without a new scan for each page.
const maxLeftovers = 8

// leftovers keeps what scans have found beyond the pages that they were made for. Without it, every page of a long
// listing would read all the rows. The zero value is ready to use.
type leftovers struct {
	mu sync.Mutex
	// ofScans has the one that was used longest ago first.
	ofScans []leftover
}

type leftover struct {
	// next is the query of the listing's next page, and rest is what that selects.
	next storage.CompletionQuery
	rest []storage.Completion
}

func (l *leftovers) put(next storage.CompletionQuery, rest []storage.Completion) {
	if len(rest) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.ofScans) == maxLeftovers {
		l.ofScans = slices.Delete(l.ofScans, 0, 1)
	}
	l.ofScans = append(l.ofScans, leftover{next, rest})
}

// take removes and returns what was put for q, or returns nil.
func (l *leftovers) take(q storage.CompletionQuery) []storage.Completion {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.ofScans, func(s leftover) bool {
		n := s.next
		return n.After == q.After && n.From == q.From && n.To == q.To && slices.Equal(n.Statuses, q.Statuses)
	})
	if i < 0 {
		return nil
	}
	rest := l.ofScans[i].rest
	l.ofScans = slices.Delete(l.ofScans, i, i+1)
	return rest
}
