package codec

import (
	"context"
	"errors"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/tracking"
)

// This file names the fields of the stored types that hold users' data. See shapes.go for the documents in JSON.

var errPlaceholder = errors.New("a payload only stands for one that could not be decrypted")

// direction says what a conversion does.
type direction uint8

const (
	encoding direction = iota
	decoding
	// showing is decoding, with placeholders for what cannot be decoded.
	showing
	// carrying is decoding that leaves a text as it is if its key is missing.
	carrying
	// recarrying is encoding that leaves a text as it is if it is encoded already.
	recarrying
)

// conversion encodes or decodes the fields of values. It changes only what its methods are given pointers to, and
// nothing that those values share with others. It stops at its first error, and keeps that.
type conversion struct {
	coder
	direction direction
	err       error
}

func (c coder) encoder() *conversion { return &conversion{coder: c, direction: encoding} }

func (c coder) decoder(ctx context.Context) *conversion {
	if wantsPlaceholders(ctx) {
		return &conversion{coder: c, direction: showing}
	}
	return &conversion{coder: c, direction: decoding}
}

func (c *conversion) encodes() bool { return c.direction == encoding || c.direction == recarrying }

// text converts a text. If it has put a placeholder there, it returns the ID of the key.
func (c *conversion) text(text *string) (hiddenBy string) {
	if c.err != nil || *text == "" || (c.direction == recarrying && isEncoded(*text)) {
		return ""
	}
	if c.encodes() {
		*text, c.err = c.encodeText(*text)
		return ""
	}
	decoded, err := c.decodeText(*text)
	failure, hasFailed := errors.AsType[*Error](err)
	switch {
	case !hasFailed:
		*text = decoded
	case c.direction == showing:
		*text = history.EncryptedPayload(failure.KeyID).Text()
		return failure.KeyID
	case c.direction != carrying || !failure.IsKeyMissing():
		c.err = err
	}
	return ""
}

// Placeholder returns what stands for a payload whose read has failed with err, and reports whether ctx asks for that.
func Placeholder(ctx context.Context, err error) (_ history.Payload, wanted bool) {
	failure, isOurs := errors.AsType[*Error](err)
	if !isOurs || !wantsPlaceholders(ctx) {
		return history.Payload{}, false
	}
	return history.EncryptedPayload(failure.KeyID), true
}

// payload leaves a reference as it is, since its blob is encoded.
func (c *conversion) payload(p *history.Payload) {
	if p.Encrypted() && c.err == nil {
		c.err = &Error{Writing: true, Cause: errPlaceholder}
	}
	text := p.Text()
	keyID := c.text(&text)
	if keyID != "" {
		*p = history.EncryptedPayload(keyID)
	} else if text != p.Text() {
		*p = history.TextPayload(text)
	}
}

// failure returns a converted copy of f, which may be nil. Its type and its codes are names, and stay in clear.
func (c *conversion) failure(f *history.Failure) *history.Failure {
	if f == nil {
		return nil
	}
	converted := *f
	c.text(&converted.Message)
	c.text(&converted.Stack)
	if keyID := c.text(&converted.Properties); keyID != "" {
		converted.Properties = "" // Their readers expect JSON.
	}
	converted.Cause = c.failure(f.Cause)
	return &converted
}

// event also converts the digest, by which a guess at an input could be checked.
func (c *conversion) event(e *history.Event) {
	c.payload(&e.Payload)
	e.Failure = c.failure(e.Failure)
	c.text(&e.Digest)
}

// events returns a converted copy.
func (c *conversion) events(events []history.Event) []history.Event {
	events = slices.Clone(events)
	for i := range events {
		c.event(&events[i])
	}
	return events
}

func (c *conversion) message(m *history.Message) {
	c.event(&m.Event)
	if m.With != nil {
		m.With = new(*m.With)
		c.event(m.With)
	}
}

func (c *conversion) instance(in *tracking.Instance) {
	c.text(&in.Stalled)
	// The Input of a limit's key holds only the hub's own counts, which an operator needs without a key too.
	if !flow.IsRecord(in.ID) {
		c.payload(&in.Input)
	}
	c.payload(&in.Output)
	c.payload(&in.CustomStatus)
	in.Failure = c.failure(in.Failure)
}

func (c *conversion) head(h *tracking.Head) {
	c.instance(&h.Instance)
	if state := c.document(h.State.Text(), stateShape); state != h.State.Text() {
		h.State = history.TextPayload(state)
	}
}

func (c *conversion) change(change *tracking.Change) {
	c.head(&change.Head)
	change.Events = c.events(change.Events)
}
