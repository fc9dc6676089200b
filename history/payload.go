package history

import (
	"encoding/json"
	"strings"
)

// Payload is an input, result or other value in its stored form: opaque text,
// usually JSON. The zero Payload is absent, which differs from empty text. As the
// type of an input, result, event or state, it passes the text on as it is.
//
// Inside a tracking store a large payload is a reference to a blob. A hub
// resolves references before it hands a payload to user code.
type Payload struct {
	value string
	form  form
	// altered says that TextPayload has replaced invalid UTF-8. It is not stored.
	altered bool
	// encrypted says that the text only stands for a value which could not be decrypted. It is not stored.
	encrypted bool
}

type form uint8

const (
	absent form = iota
	inline
	reference
)

// TextPayload returns a payload holding text. Invalid UTF-8, which no store
// keeps, is replaced at once so that a value reads the same before and after storage.
// Such a payload is refused as an input, result, event or state.
func TextPayload(text string) Payload {
	valid := strings.ToValidUTF8(text, "\uFFFD")
	return Payload{value: valid, form: inline, altered: valid != text}
}

// Altered reports whether [TextPayload] has replaced invalid UTF-8 in the text that it was given.
func (p Payload) Altered() bool { return p.altered }

// EncryptedPayload returns what a status or a history shows in place of a value whose key is missing. Its text names
// the key, and is no JSON. Such a payload is refused as an input, result, event or state.
func EncryptedPayload(keyID string) Payload {
	return Payload{value: "(encrypted with key " + keyID + ")", form: inline, encrypted: true}
}

// Encrypted reports whether the payload is from [EncryptedPayload].
func (p Payload) Encrypted() bool { return p.encrypted }

// BlobPayload returns a reference to the named blob.
func BlobPayload(name string) Payload { return Payload{value: name, form: reference} }

// IsZero reports whether the payload is absent.
func (p Payload) IsZero() bool { return p.form == absent }

// Equal reports whether p and q hold the same text or the same reference, or are both absent.
func (p Payload) Equal(q Payload) bool { return p.value == q.value && p.form == q.form }

// Text returns the payload's text, or "" if it is absent or a reference.
func (p Payload) Text() string {
	if p.form != inline {
		return ""
	}
	return p.value
}

// Blob returns the name of the blob that p refers to, or "" if it is no reference.
func (p Payload) Blob() string {
	if p.form != reference {
		return ""
	}
	return p.value
}

//json:label stored/blob-reference
type blobJSON struct {
	Blob string `json:"blob"`
}

// MarshalJSON encodes text as a string, a reference as an object and absence as null.
func (p Payload) MarshalJSON() ([]byte, error) {
	switch p.form {
	case inline:
		return json.Marshal(p.value)
	case reference:
		return json.Marshal(blobJSON{p.value})
	default:
		return []byte("null"), nil
	}
}

// UnmarshalJSON is the inverse of [Payload.MarshalJSON].
func (p *Payload) UnmarshalJSON(data []byte) error {
	switch {
	case string(data) == "null":
		*p = Payload{}
		return nil
	case len(data) > 0 && data[0] == '{':
		var ref blobJSON
		err := json.Unmarshal(data, &ref)
		*p = BlobPayload(ref.Blob)
		return err
	default:
		p.form = inline
		return json.Unmarshal(data, &p.value)
	}
}
