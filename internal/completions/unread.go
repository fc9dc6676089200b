package completions

import (
	"slices"
	"sync"

	"github.com/taskhub-go/durable/internal/storage"
)

// maxUnreadScans is how many listings can go on at once without a new scan for each page.
const maxUnreadScans = 8

// unreadScans keeps what scans have found beyond the pages that they were made for. Without it, every page of a long
// listing would read all the rows. The zero value is ready to use.
type unreadScans struct {
	mu sync.Mutex
	// scans has the one that was used longest ago first.
	scans []unreadScan
}

type unreadScan struct {
	// next is the query of the listing's next page, and rest is what that selects.
	next storage.CompletionQuery
	rest []storage.Completion
}

func (u *unreadScans) put(next storage.CompletionQuery, rest []storage.Completion) {
	if len(rest) == 0 {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.scans) == maxUnreadScans {
		u.scans = slices.Delete(u.scans, 0, 1)
	}
	u.scans = append(u.scans, unreadScan{next, rest})
}

// take removes and returns what was put for q, or returns nil.
func (u *unreadScans) take(q storage.CompletionQuery) []storage.Completion {
	u.mu.Lock()
	defer u.mu.Unlock()
	i := slices.IndexFunc(u.scans, func(s unreadScan) bool {
		n := s.next
		return n.After == q.After && n.From == q.From && n.To == q.To && slices.Equal(n.Statuses, q.Statuses)
	})
	if i < 0 {
		return nil
	}
	rest := u.scans[i].rest
	u.scans = slices.Delete(u.scans, i, i+1)
	return rest
}
