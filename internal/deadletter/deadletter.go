// Package deadletter stores and lists the messages that were set aside because they cannot be handled.
//
// Each dead letter is a blob, so every back end keeps them alike. The blob is named after its message, so setting a
// message aside twice makes one dead letter. Package queue moves messages here and back. It writes the new copy before
// it deletes the old one, so a crash can leave a message in both places, but never in neither.
package deadletter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// No escaped instance ID starts like rootPrefix, so no instance's blobs lie under it.
const rootPrefix = "^dead/"

const unreadableReason = "the dead letter cannot be read; restore the store from a backup, or drop it"

// Letter is a message that was set aside. Its JSON form is stored.
//
//json:label stored/dead-letter
type Letter struct {
	ID string `json:"-"`
	// QueueNumber and QueueName are the fields of [Letter.Queue].
	QueueNumber int64        `json:"queue"`
	QueueName   string       `json:"queueName,omitzero"`
	InstanceID  string       `json:"instanceId,omitzero"`
	Kind        history.Kind `json:"kind,omitzero"`
	Name        string       `json:"name,omitzero"`
	Reason      string       `json:"reason"`
	Time        time.Time    `json:"time"`
	Body        []byte       `json:"body"`
	// Unreadable says that the dead letter itself is damaged. Only ID and Reason are then known, and Body is whatever
	// the store holds.
	Unreadable bool `json:"-"`
}

// Queue returns the queue that the message was in.
func (l Letter) Queue() storage.Queue { return storage.Queue{Number: l.QueueNumber, Name: l.QueueName} }

// Store keeps the dead letters of one hub.
type Store struct {
	hub *storage.Hub
}

// NewStore returns the store of a hub.
func NewStore(hub *storage.Hub) *Store { return &Store{hub} }

// BlobPrefix returns the prefix of the blobs that hold an incarnation's dead letters. A purge deletes those.
func BlobPrefix(incarnation string) string { return rootPrefix + ids.Derive(incarnation)[:16] + "/" }

// IsBlobName reports whether a blob holds a dead letter.
func IsBlobName(name string) bool { return strings.HasPrefix(name, rootPrefix) }

// BlobName returns the name of the blob that holds the dead letter.
func (l Letter) BlobName() string { return blobNameOf(l.ID) }

// NewID returns the ID of the dead letter of a message to an incarnation. The parts identify the message.
func NewID(incarnation string, parts ...string) string {
	return idOf(BlobPrefix(incarnation) + ids.Derive(parts...)[:16])
}

func idOf(blobName string) string {
	return strings.Replace(strings.TrimPrefix(blobName, rootPrefix), "/", "-", 1)
}

func blobNameOf(id string) string { return rootPrefix + strings.Replace(id, "-", "/", 1) }

// Put stores a dead letter under its ID.
func (s *Store) Put(ctx context.Context, letter Letter) error {
	if err := s.hub.AdmitWrite(ctx); err != nil {
		return err
	}
	data, err := json.Marshal(letter)
	if err != nil {
		return err
	}
	if err := s.hub.Blobs.Put(ctx, storage.Blob{Name: blobNameOf(letter.ID), Data: data}); err != nil {
		return fmt.Errorf("store a dead letter: %w", err)
	}
	return nil
}

// Get returns a dead letter, or fails with storage.ErrNoBlob. A damaged one is no error, so that it hides no other.
func (s *Store) Get(ctx context.Context, id string) (Letter, error) {
	data, err := s.hub.Blobs.Get(ctx, blobNameOf(id))
	if err != nil && !errors.Is(err, tracking.ErrCorrupt) {
		return Letter{}, err
	}
	letter := Letter{ID: id}
	err = json.Unmarshal(data, &letter)
	q := letter.Queue()
	hasQueue := q == storage.Named(q.Name) || (q.IsControl() && int(q.Number) < s.hub.Partitions)
	if err == nil && hasQueue && letter.Reason != "" {
		return letter, nil
	}
	return Letter{ID: id, Reason: unreadableReason, Body: data, Unreadable: true}, nil
}

// Delete removes a dead letter. It is no error if there is none.
func (s *Store) Delete(ctx context.Context, id string) error {
	return s.hub.Blobs.Delete(ctx, blobNameOf(id))
}

// Drop is like Delete, but fails with storage.ErrNoBlob if there is no such dead letter.
func (s *Store) Drop(ctx context.Context, id string) error {
	if _, err := s.Get(ctx, id); err != nil {
		return err
	}
	return s.Delete(ctx, id)
}

// All yields every dead letter, and stops after an error.
func (s *Store) All(ctx context.Context) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		for blob, err := range storage.ListBlobs(ctx, s.hub.Blobs, rootPrefix) {
			var letter Letter
			if err == nil {
				letter, err = s.Get(ctx, idOf(blob.Name))
			}
			if errors.Is(err, storage.ErrNoBlob) {
				continue // It was retried or dropped after it was listed.
			}
			if !yield(letter, err) || err != nil {
				return
			}
		}
	}
}

// Page returns some dead letters without their bodies, and the token of the next page.
func (s *Store) Page(ctx context.Context, token string, limit int) (page []Letter, next string, _ error) {
	blobs, next, err := s.hub.Blobs.List(ctx, rootPrefix, token, limit)
	if err != nil {
		return nil, "", err
	}
	for _, blob := range blobs {
		letter, err := s.Get(ctx, idOf(blob.Name))
		if errors.Is(err, storage.ErrNoBlob) {
			continue
		}
		if err != nil {
			return nil, "", err
		}
		letter.Body = nil
		page = append(page, letter)
	}
	return page, next, nil
}

// Count returns the number of dead letters.
func (s *Store) Count(ctx context.Context) (int, error) { return s.CountUpTo(ctx, math.MaxInt) }

// CountUpTo is like Count, but stops at a positive bound.
func (s *Store) CountUpTo(ctx context.Context, bound int) (int, error) {
	count := 0
	for _, err := range storage.ListBlobs(ctx, s.hub.Blobs, rootPrefix) {
		if err != nil {
			return 0, err
		}
		count++
		if count == bound {
			break
		}
	}
	return count, nil
}
