package codec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// An encoded text is the prefix, the ID of a key, a colon, and in base64 what the codec has returned. The codec is
// given one byte that says whether the rest is compressed, and then the value.
//
// A handle with a codec encodes every text, so one that only looks encoded comes back as it was. No JSON value starts
// with the prefix.
const (
	prefix        = "taskhub:encrypted:"
	maxKeyIDChars = 64

	plainContent   = 0
	gzippedContent = 1
	// compressFrom is the size from which a value may shrink by more than it costs to try.
	compressFrom = 1 << 10
	// maxContent bounds what a value expands to. It is that of the largest blob.
	maxContent = limit.JSONGrowth * limit.HistoryBytes
)

var (
	errBadKeyID   = fmt.Errorf("a key's ID must have 1 to %d letters, digits, dashes or underscores", maxKeyIDChars)
	errBadContent = errors.New("the result is not what was encoded")
)

// base64URL has the characters that keys' IDs have too.
var base64URL = base64.RawURLEncoding

func isBase64URL(text string) bool {
	for i := range len(text) {
		c := text[i]
		isAllowed := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
		if !isAllowed {
			return false
		}
	}
	return true
}

func isKeyID(id string) bool { return id != "" && len(id) <= maxKeyIDChars && isBase64URL(id) }

// splitEncoded returns the parts of an encoded text, and reports whether text is one.
func splitEncoded(text string) (keyID, body string, isEncoded bool) {
	rest, hasPrefix := strings.CutPrefix(text, prefix)
	if !hasPrefix {
		return "", "", false
	}
	keyID, body, hasBody := strings.Cut(rest, ":")
	return keyID, body, hasBody && isKeyID(keyID) && isBase64URL(body)
}

func isEncoded(text string) bool {
	_, _, is := splitEncoded(text)
	return is
}

// content is a value as a codec takes it and gives it back.
type content []byte

func gzipped(data []byte) content { return append(content{gzippedContent}, data...) }

// contentOf compresses a text if that makes it shorter.
func contentOf(text string) content {
	if len(text) >= compressFrom {
		if packed := storage.CompressText(text); len(packed) < len(text) {
			return gzipped(packed)
		}
	}
	c := make(content, 1, 1+len(text))
	c[0] = plainContent
	return append(c, text...)
}

func (c content) text() (string, error) {
	if c[0] == plainContent {
		return string(c[1:]), nil
	}
	data, err := storage.Expand(c[1:], maxContent)
	return string(data), err
}

func (c content) gzip() []byte {
	if c[0] == gzippedContent {
		return c[1:]
	}
	return storage.Compress(c[1:])
}

// coder turns values into encoded texts and back. Without a codec it passes clear texts on when it reads, and
// otherwise fails. Each of its errors is an *Error.
type coder struct{ codec Codec }

// encodeText leaves the empty text as it is, since the stores tell by that whether a value is there.
func (c coder) encodeText(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	return c.encode(contentOf(text))
}

func (c coder) encode(value content) (string, error) {
	if c.codec == nil {
		return "", errNoCodec
	}
	keyID, encoded, err := c.callEncode(value)
	if err == nil && !isKeyID(keyID) {
		err = errBadKeyID
	}
	if err != nil {
		return "", &Error{Writing: true, Cause: err}
	}
	var room [256]byte // The usual short text is put together on the stack.
	text := slices.Grow(room[:0], len(prefix)+len(keyID)+1+base64URL.EncodedLen(len(encoded)))
	text = append(text, prefix...)
	text = append(text, keyID...)
	text = append(text, ':')
	return string(base64URL.AppendEncode(text, encoded)), nil
}

// decodeText returns a text that is not encoded as it is.
func (c coder) decodeText(text string) (string, error) {
	keyID, body, isEncoded := splitEncoded(text)
	if !isEncoded {
		return text, nil
	}
	value, err := c.decode(keyID, body)
	if err != nil {
		return "", err
	}
	text, err = value.text()
	if err != nil {
		return "", &Error{KeyID: keyID, Cause: errBadContent}
	}
	return text, nil
}

func (c coder) decode(keyID, body string) (content, error) {
	if c.codec == nil {
		return nil, &Error{KeyID: keyID, Cause: ErrNoKey}
	}
	encoded, err := base64URL.DecodeString(body)
	if err != nil {
		return nil, &Error{KeyID: keyID, Cause: errAltered}
	}
	value, err := c.callDecode(keyID, encoded)
	if err == nil && (len(value) == 0 || value[0] > gzippedContent) {
		err = errBadContent
	}
	if err != nil {
		return nil, &Error{KeyID: keyID, Cause: err}
	}
	return value, nil
}

func (c coder) callEncode(data []byte) (keyID string, encoded []byte, err error) {
	defer catchPanic(&err)
	return c.codec.Encode(data)
}

func (c coder) callDecode(keyID string, encoded []byte) (data []byte, err error) {
	defer catchPanic(&err)
	return c.codec.Decode(keyID, encoded)
}

// catchPanic keeps a codec from killing its worker, which would count against the messages in hand. It leaves out the
// panic's value, which may quote a payload.
func catchPanic(err *error) {
	if recover() != nil {
		*err = errors.New("it has panicked")
	}
}
