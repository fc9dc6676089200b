package postgres

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// A transaction that notifies holds a lock of the whole server through its commit, so such commits cannot share a
// flush. That is why no write notifies. A process gathers its notices, and sends them in a transaction of their own,
// which writes nothing and so waits for no disk.
//
// The channel is named like the hub's schema. A payload is words with spaces between them. The first names the sender,
// and each other is a letter and a number: that of a queue, or the digest of an instance.

const (
	queueMark       = "q"
	uncommittedMark = "u"
	instanceMark    = "i"
	// wordsPerPayload keeps a payload under the server's limit of 8,000 bytes.
	wordsPerPayload = 500

	// A sender pauses after each notification, and for longer while there is always more to send.
	firstNoticePause   = time.Millisecond
	longestNoticePause = 8 * time.Millisecond
)

type notifier struct {
	db *db
	// sender lets this process skip its own notices.
	sender string
	// listenAt is nil unless the listener has an address of its own.
	listenAt *pgx.ConnConfig

	mu        sync.Mutex
	queues    map[storage.QueueNotice]bool
	instances map[storage.Digest]bool
	sending   bool
}

func newNotifier(d *db, listenAt *pgx.ConnConfig) *notifier {
	sender := sqlstore.FormatNumber(rand.Int64())
	return &notifier{db: d, sender: sender, listenAt: listenAt, queues: map[storage.QueueNotice]bool{}}
}

func (n *notifier) NotifyQueue(notice storage.QueueNotice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.queues[notice] = true
	n.sendSoon()
}

func (n *notifier) NotifyInstance(instance storage.Digest) {
	n.mu.Lock()
	defer n.mu.Unlock()
	lazy.Put(&n.instances, instance, true)
	n.sendSoon()
}

// sendSoon needs n.mu to be held.
func (n *notifier) sendSoon() {
	if !n.sending {
		n.sending = n.db.spawn(n.sendAll)
	}
}

// sendAll sends until nothing is left, even while the handle closes. A command that has started an instance closes at
// once.
func (n *notifier) sendAll() {
	pauses := poll.Backoff(firstNoticePause, longestNoticePause)
	for {
		words := n.takeWords()
		if len(words) == 0 {
			return
		}
		if err := n.send(words); err != nil {
			n.db.log.Debug("cannot notify the other processes; they will poll", zap.Error(explain(err)))
		}
		_ = poll.Sleep(n.db.life, pauses.NextBackOff())
	}
}

// takeWords notes that the sender ends if there are none.
func (n *notifier) takeWords() (words []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for notice := range n.queues {
		mark := queueMark
		if notice.Uncommitted {
			mark = uncommittedMark
		}
		words = append(words, mark+sqlstore.FormatNumber(notice.Queue))
	}
	for digest := range n.instances {
		words = append(words, instanceMark+sqlstore.FormatNumber(int64(digest)))
	}
	clear(n.queues)
	n.instances = nil
	n.sending = len(words) > 0
	return words
}

func (n *notifier) send(words []string) error {
	const sql = "SELECT pg_notify($1::text, payload) FROM unnest($2::text[]) payload"
	var payloads []string
	for some := range slices.Chunk(words, wordsPerPayload) {
		payloads = append(payloads, n.sender+" "+strings.Join(some, " "))
	}
	ctx, cancel := withGrace(n.db.life)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := n.db.pool.Exec(ctx, sql, string(n.db.schema), payloads)
	return err
}

// deliver passes on the notices in a payload. It skips words that it does not know.
func (n *notifier) deliver(payload string, to storage.Listener) {
	sender, words, _ := strings.Cut(payload, " ")
	if sender == n.sender {
		return
	}
	for word := range strings.FieldsSeq(words) {
		number := sqlstore.ParseNumber(word[1:])
		switch mark := word[:1]; mark {
		case queueMark, uncommittedMark:
			to.OnQueue(storage.QueueNotice{Queue: number, Uncommitted: mark == uncommittedMark})
		case instanceMark:
			to.OnInstance(storage.Digest(number))
		}
	}
}
