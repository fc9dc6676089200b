//go:build unix

package sqlite

import (
	"bufio"
	"context"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

const (
	// pipeCheckInterval is how often a listener checks that nobody has removed its pipe.
	pipeCheckInterval = time.Second
	// failuresBeforeWarning leaves out the tries that fail only because another process makes or removes the folder
	// at the same moment.
	failuresBeforeWarning = 6
)

func (n *notifier) Listen(ctx context.Context, to storage.Listener) {
	retries := poll.Retries()
	failures := 0
	// Once the database has gone, the folder may belong to another.
	for ctx.Err() == nil && n.db.identity.check() == nil {
		err := n.listenOnce(ctx, to)
		if err == nil {
			retries.Reset()
			failures = 0
		} else {
			failures++
		}
		if failures == failuresBeforeWarning {
			n.db.log.Warn("cannot listen for the other processes; polling meanwhile", zap.Error(err))
		}
		_ = poll.Sleep(ctx, retries.NextBackOff())
	}
}

// listenOnce serves one pipe until ctx ends, or the pipe is of no more use. It fails only if it cannot make the pipe.
func (n *notifier) listenOnce(ctx context.Context, to storage.Listener) error {
	database := n.db.identity.target
	removeUnusedPipes(database)
	folder, err := createPipeFolder(database)
	if err != nil {
		return err
	}
	defer folder.close()
	pipe, err := folder.createPipe(n.ownPipe)
	if err != nil {
		return err
	}
	defer pipe.Close()
	defer folder.remove(n.ownPipe)

	to.SetConnected(true)
	defer to.SetConnected(false)
	reading, stopReading := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer stopReading()
		deliverNotices(reading, pipe, to)
	}()
	for folder.holds(n.ownPipe) && reading.Err() == nil {
		_ = poll.Sleep(reading, pipeCheckInterval)
	}
	stopReading()
	endRead(pipe)
	<-ended
	return nil
}

// deliverNotices returns at the first word after ctx has ended, or when the pipe holds something other than words.
func deliverNotices(ctx context.Context, pipe *os.File, to storage.Listener) {
	words := bufio.NewScanner(pipe)
	words.Split(bufio.ScanWords)
	for words.Scan() && ctx.Err() == nil {
		sqlstore.DeliverNotice(words.Text(), to)
	}
}

// endRead has a read of the pipe return.
func endRead(pipe *os.File) {
	if err := pipe.SetReadDeadline(time.Now()); err != nil {
		_, _ = pipe.WriteString(" stop\n") // On macOS a pipe has no deadlines, so only a word ends its read.
	}
}
