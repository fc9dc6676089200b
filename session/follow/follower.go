package follow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/tracking"
)

// follower is one client's view of an instance. One goroutine uses it.
type follower struct {
	*Followers
	instance *followed
	// news is closed if the instance may have changed since the last read.
	news <-chan struct{}
}

// follow returns a follower, which the caller must close.
func (fs *Followers) follow(id string) *follower {
	digest := storage.DigestOf(id)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	position := slices.IndexFunc(fs.byDigest[digest], func(in *followed) bool { return in.id == id })
	if position < 0 {
		position = len(fs.byDigest[digest])
		added := &followed{news: make(chan struct{})}
		added.polled = fs.addPolled(id, added.announce)
		lazy.Put(&fs.byDigest, digest, append(fs.byDigest[digest], added))
	}
	in := fs.byDigest[digest][position]
	in.followers++
	in.activeAt = time.Now()
	in.read = nil // The new follower must see every commit that has been made so far.
	return &follower{Followers: fs, instance: in}
}

func (f *follower) close() {
	digest := storage.DigestOf(f.instance.id)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.instance.followers--
	if f.instance.followers == 0 {
		f.removePolled(f.instance.polled)
	}
	f.byDigest[digest] = slices.DeleteFunc(f.byDigest[digest], func(in *followed) bool { return in.followers == 0 })
	if len(f.byDigest[digest]) == 0 {
		delete(f.byDigest, digest)
	}
}

// head returns a head that was read after the last news. Other followers share it, so the caller must not change it.
func (f *follower) head(ctx context.Context) (*commit.Loaded, error) {
	return withRetries(ctx, func() (*commit.Loaded, error) {
		for {
			read, isOwn := f.joinRead()
			if isOwn {
				f.carryOut(ctx, read)
				return read.head, read.err
			}
			select {
			case <-read.done:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			// An error may be that of the other follower's context.
			if read.err == nil {
				return read.head, nil
			}
		}
	})
}

// joinRead returns the current read, or a new one that the caller must carry out.
func (f *follower) joinRead() (_ *headRead, isOwn bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	in := f.instance
	f.news = in.news
	isOwn = in.read == nil
	if isOwn {
		in.read = &headRead{done: make(chan struct{})}
	}
	return in.read, isOwn
}

func (f *follower) carryOut(ctx context.Context, read *headRead) {
	defer close(read.done)
	in := f.instance
	read.head, read.err = f.store.LoadHead(ctx, in.id)

	f.mu.Lock()
	defer f.mu.Unlock()
	if read.err != nil {
		if in.read == read {
			in.read = nil
		}
		return
	}
	if in.news == f.news {
		f.noteRevision(in, read.head.Revision())
	}
}

// noteRevision takes in a read that has begun after the last news. It needs fs.mu.
func (fs *Followers) noteRevision(in *followed, revision tracking.Revision) {
	if revision != in.revision {
		in.activeAt = time.Now()
		if in.isPolled {
			fs.reportChange(in.polled) // Some followers have another head, and it is not known which is the newer.
			return
		}
	}
	in.revision = revision
	fs.schedulePoll(in.polled)
}

// wait returns when the instance may have changed since the last head.
func (f *follower) wait(ctx context.Context) error {
	select {
	case <-f.news:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-f.open.Done():
		return storage.ErrClosed
	}
}

// justStored returns the documents that have come with the last news.
func (f *follower) justStored() []commit.Document {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.instance.documents
}

// readAgain makes sure that the next head is newer than the last.
func (f *follower) readAgain() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.instance.read = nil
}

// maxFaults is how many reads in a row may fail before a follower gives up.
const maxFaults = 10

// withRetries repeats a read that fails, unless it would fail in the same way again.
func withRetries[T any](ctx context.Context, read func() (T, error)) (T, error) {
	pauses := poll.Retries()
	for faults := 0; ; faults++ {
		result, err := read()
		if err == nil || isFinal(err) || faults == maxFaults {
			return result, err
		}
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return result, err
		}
	}
}

func isFinal(err error) bool {
	finals := []error{
		storage.ErrClosed, storage.ErrNoHub, storage.ErrMoved, codec.ErrNoKey,
		tracking.ErrCorrupt, tracking.ErrConflict, outcome.ErrNotFound,
	}
	return slices.ContainsFunc(finals, func(final error) bool { return errors.Is(err, final) })
}
