package sqlstore

import (
	"sync"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/storage"
)

// A notice travels as one word, which is a letter and a number: that of a queue, or the digest of an instance.
const (
	queueMark       = "q"
	uncommittedMark = "u"
	instanceMark    = "i"
)

// LongestNotice is the most bytes in the word of a notice: a mark, a sign and the digits of 63 bits.
const LongestNotice = 15

// UnsentNotices gathers the notices of a process until its sender takes them. Equal notices count as one.
type UnsentNotices struct {
	// StartSender has a goroutine call TakeWords until that returns none. It must not block, and reports false if the
	// handle has closed.
	StartSender func() bool

	mu        sync.Mutex
	queues    map[storage.QueueNotice]bool
	instances map[storage.Digest]bool
	sending   bool
}

// NotifyQueue is that of [storage.Notifier].
func (u *UnsentNotices) NotifyQueue(notice storage.QueueNotice) {
	u.mu.Lock()
	defer u.mu.Unlock()
	lazy.Put(&u.queues, notice, true)
	u.sendSoon()
}

// NotifyInstance is that of [storage.Notifier].
func (u *UnsentNotices) NotifyInstance(instance storage.Digest) {
	u.mu.Lock()
	defer u.mu.Unlock()
	lazy.Put(&u.instances, instance, true)
	u.sendSoon()
}

// sendSoon needs u.mu to be held.
func (u *UnsentNotices) sendSoon() {
	if !u.sending {
		u.sending = u.StartSender()
	}
}

// TakeWords returns a word for each notice. If there are none, the sender must end.
func (u *UnsentNotices) TakeWords() (words []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for notice := range u.queues {
		mark := queueMark
		if notice.Uncommitted {
			mark = uncommittedMark
		}
		words = append(words, mark+FormatNumber(notice.Queue))
	}
	for digest := range u.instances {
		words = append(words, instanceMark+FormatNumber(int64(digest)))
	}
	clear(u.queues)
	u.instances = nil
	u.sending = len(words) > 0
	return words
}

// DeliverNotice passes on the notice in a word, which must not be empty. It skips a word that it does not know.
func DeliverNotice(word string, to storage.Listener) {
	number := ParseNumber(word[1:])
	switch mark := word[:1]; mark {
	case queueMark, uncommittedMark:
		to.OnQueue(storage.QueueNotice{Queue: number, Uncommitted: mark == uncommittedMark})
	case instanceMark:
		to.OnInstance(storage.Digest(number))
	}
}
