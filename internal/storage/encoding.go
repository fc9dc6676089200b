package storage

import "context"

// Encoding is what the engine needs of a hub's codec, beside the parts that are wrapped for it. A handle without a
// codec has one too, since another process may encrypt the hub at any time. Package codec implements it.
type Encoding interface {
	// AdmitWrite comes before a write of users' data. It fails if that data would lie in clear in an encrypted hub.
	AdmitWrite(ctx context.Context) error
	// AdmitRead comes after a read of a text that looks encoded. It fails if the text is encoded indeed, because the
	// hub was encrypted after the handle was opened.
	AdmitRead(ctx context.Context) error
	// Refused is closed once the handle knows that it lacks the codec which the hub needs.
	Refused() <-chan struct{}
	// EncodeText and DecodeText are for users' data that a back end stores apart from the hub's parts.
	EncodeText(text string) (string, error)
	DecodeText(ctx context.Context, text string) (string, error)
}

// AsStored returns the hub below its codec. That hub gives and takes encoded values as they are, like any other text.
// It serves work that needs no key, and must be given nothing that users have supplied.
func (h *Hub) AsStored() *Hub {
	if h.Stored == nil {
		return h
	}
	return h.Stored
}

// AdmitWrite is [Encoding.AdmitWrite]. A hub below its codec admits every write.
func (h *Hub) AdmitWrite(ctx context.Context) error {
	if h.Encoding == nil {
		return nil
	}
	return h.Encoding.AdmitWrite(ctx)
}
