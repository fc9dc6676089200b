package commit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/request"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/stream"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// Reply returns a reply that the commit of r or an earlier one has stored, or nil.
func (s *Store) Reply(ctx context.Context, r *Loaded, name request.Name) (*request.Reply, error) {
	reply, err := readDocument[*request.Reply](ctx, s, r, name.String())
	if errors.Is(err, storage.ErrNoBlob) {
		return nil, nil
	}
	return reply, err
}

// Document is a reply, or a page of a stream.
type Document = instance.Document

// ReplyAmong returns a reply from the documents of a commit, or nil.
func ReplyAmong(documents []Document, name request.Name) (reply *request.Reply) {
	blobName := name.String()
	for _, document := range documents {
		if document.Name == blobName {
			_ = json.Unmarshal([]byte(document.JSON), &reply) // This process has encoded it.
		}
	}
	return reply
}

// Page reads a page of a stream, of the run of r or an earlier one. It fails with tracking.ErrConflict if a later
// commit may have removed the page, and with outcome.ErrReplaced if the page of an earlier run has been collected.
func (s *Store) Page(ctx context.Context, r *Loaded, incarnation, name string, number int) (stream.Page, error) {
	page, err := readDocument[stream.Page](ctx, s, r, r.PageName(incarnation, name, number))
	if errors.Is(err, storage.ErrNoBlob) && incarnation != r.Instance().Incarnation {
		return page, outcome.ErrReplaced
	}
	return page, s.explainMissingBlob(ctx, r.ID(), r.Revision(), err)
}

// Log returns the state of a stream, of the run of r or an earlier one. It fails with outcome.ErrReplaced if that
// earlier run has left no streams.
func (s *Store) Log(ctx context.Context, r *Loaded, incarnation, name string) (stream.Log, error) {
	if incarnation == r.Instance().Incarnation {
		return r.Stream(name), nil
	}
	logs, err := readDocument[map[string]stream.Log](ctx, s, r, r.LogsName(incarnation))
	if errors.Is(err, storage.ErrNoBlob) {
		err = outcome.ErrReplaced
	}
	return logs[name], err
}

// readDocument takes a document from the head of r if that has it, since its blob may not be stored yet.
func readDocument[T any](ctx context.Context, s *Store, r *Loaded, name string) (content T, err error) {
	var data []byte
	if document, inHead := r.DocumentNamed(name); inHead {
		data = document.Blob().Data
	} else {
		data, err = s.Hub.Blobs.Get(ctx, name)
		if err != nil {
			return content, err
		}
	}
	if err := json.Unmarshal(data, &content); err != nil {
		return content, fmt.Errorf("blob %q: %w", name, tracking.ErrCorrupt)
	}
	return content, nil
}
