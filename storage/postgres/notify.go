package postgres

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// A transaction that notifies holds a lock of the whole server through its commit, so such commits cannot share a
// flush. That is why no write notifies. A process gathers its notices, and sends them in a transaction of their own,
// which writes nothing and so waits for no disk.
//
// The channel is named like the hub's schema. A payload is words with spaces between them. The first names the sender,
// and each other is a notice, as package sqlstore writes it.

const (
	// wordsPerPayload keeps a payload under the server's limit of 8,000 bytes.
	wordsPerPayload = 500

	// A sender pauses after each notification, and for longer while there is always more to send.
	firstNoticePause   = time.Millisecond
	longestNoticePause = 8 * time.Millisecond
)

type notifier struct {
	sqlstore.UnsentNotices
	db *db
	// sender lets this process skip its own notices.
	sender string
	// listenAt is nil unless the listener has an address of its own.
	listenAt *pgx.ConnConfig
	// signs is nil unless the listener has a session of the server to itself.
	signs *signs
}

func newNotifier(d *db, listenAt *pgx.ConnConfig) *notifier {
	n := &notifier{db: d, sender: sqlstore.FormatNumber(rand.Int64()), listenAt: listenAt}
	n.StartSender = func() bool { return d.spawn(n.sendAll) }
	return n
}

// sendAll sends until nothing is left, even while the handle closes. A command that has started an instance closes at
// once.
func (n *notifier) sendAll() {
	pauses := poll.Backoff(firstNoticePause, longestNoticePause)
	for {
		words := n.TakeWords()
		if len(words) == 0 {
			return
		}
		if err := n.send(words); err != nil {
			n.db.log.Debug("cannot notify the other processes; they will poll", zap.Error(explain(err)))
		}
		_ = poll.Sleep(n.db.life, pauses.NextBackOff())
	}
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

// deliver passes on the notices in a payload.
func (n *notifier) deliver(payload string, to storage.Listener) {
	sender, words, _ := strings.Cut(payload, " ")
	if sender == n.sender {
		return
	}
	for word := range strings.FieldsSeq(words) {
		sqlstore.DeliverNotice(word, to)
	}
}
