//go:build unix

package sqlite

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// The processes of a hub wake each other through named pipes. Each listener has one in a folder beside the database,
// and a sender writes its notices to all that are for its hub.
//
// A pipe is reached by its path alone, so it works between containers that share the folder, and the path may be as
// long as the database's. The system knows whether a pipe has a reader, so anyone can tell that its process has died.

const (
	// wordsPerWrite keeps a write within 512 bytes, which no system splits or mixes with another sender's.
	wordsPerWrite = 512 / (sqlstore.LongestNotice + 1)

	// A sender pauses after each round, so that notices gather. The pause is longer if nobody has listened, so that a
	// busy process which is alone seldom looks into the folder.
	noticePause      = time.Millisecond
	noticePauseAlone = 20 * time.Millisecond
)

type notifier struct {
	sqlstore.UnsentNotices
	db *db
	// ownPipe is the name of the pipe on which this handle listens, if it does. HubPrefix begins the name of each pipe
	// of its hub.
	ownPipe, hubPrefix string
}

// startNotifier returns the notifier of a handle. Stop sends what is left, since a command that has started an instance
// closes at once.
func startNotifier(d *db) (_ storage.Notifier, stop func()) {
	if isClockFake() {
		return nil, func() {}
	}
	n := &notifier{db: d, hubPrefix: sqlstore.FormatNumber(d.hub) + "-"}
	n.ownPipe = n.hubPrefix + newPipeID()
	hasNotices := poll.NewSignal()
	n.StartSender = func() bool {
		hasNotices.Give()
		return true
	}

	ctx, cancel := context.WithCancel(context.Background())
	var sender sync.WaitGroup
	sender.Go(func() {
		n.sendUntilStopped(ctx, hasNotices)
		removeUnusedPipes(d.identity.target)
	})
	return n, func() {
		cancel()
		sender.Wait()
	}
}

// isClockFake reports whether the caller runs under testing/synctest, whose times have no monotonic reading. That clock
// would stand still for as long as a listener waited on its pipe, and so hang any such test of a user's.
func isClockFake() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal ignores the monotonic reading.
}

func (n *notifier) sendUntilStopped(ctx context.Context, hasNotices poll.Signal) {
	for {
		select {
		case <-hasNotices:
			n.sendAll(ctx)
		case <-ctx.Done():
			n.send(n.TakeWords())
			return
		}
	}
}

// sendAll sends until nothing is left, or ctx ends.
func (n *notifier) sendAll(ctx context.Context) {
	for ctx.Err() == nil {
		words := n.TakeWords()
		if len(words) == 0 {
			return
		}
		pause := noticePauseAlone
		if listeners := n.send(words); listeners > 0 {
			pause = noticePause
		}
		_ = poll.Sleep(ctx, pause)
	}
}

// send returns how many other listeners the hub has. It reports no error, since a listener also polls, and warns if the
// folder cannot be used.
func (n *notifier) send(words []string) (listeners int) {
	if len(words) == 0 {
		return 0
	}
	folder, err := openPipeFolder(n.db.identity.target)
	if err != nil {
		return 0
	}
	defer folder.close()
	var writes [][]byte
	for some := range slices.Chunk(words, wordsPerWrite) {
		writes = append(writes, []byte(strings.Join(some, " ")+"\n"))
	}
	for _, name := range folder.pipes() {
		if name == n.ownPipe || !strings.HasPrefix(name, n.hubPrefix) {
			continue
		}
		if err := folder.writeOrRemove(name, writes); err == nil {
			listeners++
		}
	}
	return listeners
}
