package server

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has what gRPC and the HTTP API do to a hub in the same way.

// A server knows no types, and passes payloads on as they are.
type (
	rawOrchestration = task.Orchestration[history.Payload, history.Payload]
	rawEvent         = task.Event[history.Payload]
	rawRequest       = task.Request[history.Payload, history.Payload]
	rawStream        = task.Stream[history.Payload]
	rawOperation     = task.Operation[history.Payload, history.Payload, history.Payload]
	rawEntityID      = task.EntityID[history.Payload]
)

// entityPrefix starts the ID of every entity.
const entityPrefix = "@"

// howToPurgeAll ends the refusal of a purge that has no filter.
const howToPurgeAll = "To purge every finished instance, set createdTimeFrom to 1970-01-01T00:00:00Z"

// unknownOutcome returns the text for a fault that may have come after a change was stored.
func unknownOutcome(err error) string {
	return "the change may or may not have been made; check before you ask for it again: " + err.Error()
}

// ignore returns err, unless that is one of the harmless errors.
func ignore(err error, harmless ...error) error {
	for _, target := range harmless {
		if errors.Is(err, target) {
			return nil
		}
	}
	return err
}

// newID makes up the ID of an instance. A request that has an idempotency key gets the same ID each time that it is
// sent with that key and subject.
func newID(key string, subject ...string) string {
	if key == "" {
		return ids.NewOrdered()
	}
	return ids.Derive(append(subject, key)...)
}

// briefStatus reads an instance without its payloads.
func (s *Server) briefStatus(ctx context.Context, id string) (tracking.Instance, error) {
	return s.hub.Status(ctx, id, &taskhub.StatusOptions{OmitPayloads: true})
}

// restart runs an instance again under the ID toID. It keeps the version, as the Durable Task Framework does.
// The idempotency key may be empty.
func (s *Server) restart(ctx context.Context, id, toID, key string) error {
	in, err := s.briefStatus(ctx, id)
	if err != nil {
		return err
	}
	return s.hub.Restart(ctx, id, &taskhub.RestartOptions{ID: toID, Key: key, Version: task.Version(in.Version)})
}
