package azure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// backlog is what a commit has left to do after its commit point. The parts are done in the order of the fields.
//
//json:label azure/backlog
type backlog struct {
	// Journal names a blob that holds Writes writes, of which the first Done have been applied.
	Journal string `json:"journal,omitzero"`
	Writes  int    `json:"writes,omitzero"`
	Done    int    `json:"done,omitzero"`
	// Trim says that there may be rows of events past the end of the history.
	Trim bool `json:"trim,omitzero"`
	// Stale is a folder of blobs to delete.
	Stale string `json:"stale,omitzero"`
}

// finish works off the backlog of s. The journal is read from its blob unless the caller passes it.
//
// Each step stores its progress in the same transaction as its writes. So any number of processes can do this side by
// side, or die in it.
func (h trackingStore) finish(ctx context.Context, key string, s state, journal []write) (state, error) {
	f := finisher{trackingStore: h, key: key, journal: journal}
	for !s.finished() {
		next, err := f.step(ctx, s)
		err = asConflict(err)
		if errors.Is(err, tracking.ErrConflict) || errors.Is(err, storage.ErrNoBlob) {
			next, err = f.catchUp(ctx, s, err)
		}
		if err != nil {
			return state{}, err
		}
		s = next
	}
	return s, nil
}

// finisher works off the backlog of one commit.
type finisher struct {
	trackingStore
	key     string
	journal []write
}

// step makes one transaction, and returns the state after it.
func (f *finisher) step(ctx context.Context, s state) (state, error) {
	if s.Done < s.Writes {
		if err := f.loadJournal(ctx, s); err != nil {
			return state{}, err
		}
		pending := f.journal[s.Done:]
		writes := pending[:countThatFit(pending)]
		s.Done += len(writes)
		return f.store(ctx, s, writes)
	}
	if s.Trim {
		writes, err := f.removals(ctx, f.key, keyRange(f.key, eventKey(s.Events), afterEventKeys))
		if err != nil {
			return state{}, err
		}
		if len(writes) > 0 {
			return f.store(ctx, s, writes)
		}
	}
	if err := f.deleteBlobs(ctx, s.backlog); err != nil {
		return state{}, err
	}
	s.backlog = backlog{}
	return f.store(ctx, s, nil)
}

func (f *finisher) loadJournal(ctx context.Context, s state) error {
	if len(f.journal) == s.Writes {
		return nil
	}
	text, err := storage.ReadBlob(ctx, blobs{f.hub}, s.Journal, maxBlob)
	if err != nil {
		return err
	}
	var journal []write
	err = json.Unmarshal(text, &journal)
	if err != nil || len(journal) != s.Writes {
		return fmt.Errorf("%w: blob %q is no journal", tracking.ErrCorrupt, s.Journal)
	}
	f.journal = journal
	return nil
}

func (f *finisher) deleteBlobs(ctx context.Context, b backlog) error {
	if b.Journal != "" {
		if err := (blobs{f.hub}).Delete(ctx, b.Journal); err != nil {
			return err
		}
	}
	if b.Stale == "" {
		return nil
	}
	return storage.RemoveBlobs(ctx, blobs{f.hub}, b.Stale)
}

// store applies the writes together with s, and returns s with its new ETag.
func (f *finisher) store(ctx context.Context, s state, writes []write) (state, error) {
	etag, err := f.history.transact(ctx, append([]write{s.progress(f.key)}, writes...))
	s.ETag = etag
	return s, err
}

// catchUp reads the state afresh after a step has failed as if another process were ahead. If none is, the step can
// never succeed.
func (f *finisher) catchUp(ctx context.Context, s state, cause error) (state, error) {
	current, err := f.progressOf(ctx, f.key, s)
	if err != nil {
		return state{}, err
	}
	if current.ETag == s.ETag {
		// The cause is not wrapped, since it must not pass for a conflict.
		return state{}, fmt.Errorf("%w: its last commit cannot be finished: %s", tracking.ErrCorrupt, cause.Error())
	}
	return current, nil
}
