package codec

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/storage"
)

// blobKind says how a blob is encoded. Each kind keeps the form that the engine expects of it: a compressed blob stays
// one, and holds an encoded text in place of the clear one. So below the codec a blob reads like a payload in a row,
// and above the codec the blobs that a back end makes of long columns read like any other.
type blobKind uint8

const (
	// plainBlob is a reply, a page of a stream, progress, or whatever else is not compressed.
	plainBlob blobKind = iota
	payloadBlob
	stateBlob
	deadLetterBlob
	// delayedBlob holds the copy of a delayed message.
	delayedBlob
	// messageBlob holds an envelope, which is encoded already.
	messageBlob
)

// kindOf goes by the names that packages largemessage, deadletter and queue give.
func kindOf(name string) blobKind {
	file := path.Base(name)
	switch {
	case deadletter.IsBlobName(name):
		return deadLetterBlob
	case strings.HasPrefix(name, storage.DelayedPrefix):
		return delayedBlob
	case !strings.HasSuffix(file, ".json.gz"):
		return plainBlob
	case strings.HasPrefix(file, "message-"):
		return messageBlob
	case strings.HasSuffix(file, "-State.json.gz"):
		return stateBlob
	default:
		return payloadBlob
	}
}

// blob returns the converted data of a blob.
func (c *conversion) blob(b storage.Blob) []byte {
	switch kindOf(b.Name) {
	case payloadBlob:
		return c.payloadBlob(b.Data)
	case stateBlob:
		return c.compressedDocument(b.Data, stateShape)
	case delayedBlob:
		return c.compressedDocument(b.Data, messageShape)
	case deadLetterBlob:
		return []byte(c.document(string(b.Data), deadLetterShape))
	case messageBlob:
		return b.Data
	default:
		text := string(b.Data)
		c.withoutPlaceholders(func() { c.text(&text) })
		return []byte(text)
	}
}

func (c *conversion) compressedDocument(data []byte, s *shape) []byte {
	text, err := storage.Expand(data, maxContent)
	if err != nil {
		return data // Its reader reports the damage.
	}
	return storage.CompressText(c.document(string(text), s))
}

// withoutPlaceholders is for data that its reader would parse.
func (c *conversion) withoutPlaceholders(convert func()) {
	if c.direction == showing {
		c.direction = decoding
		defer func() { c.direction = showing }()
	}
	convert()
}

// payloadBlob encodes the data as it comes, since that is compressed already.
func (c *conversion) payloadBlob(data []byte) []byte {
	if c.err != nil {
		return nil
	}
	if c.encodes() {
		var text string
		text, c.err = c.encode(gzipped(data))
		return storage.CompressText(text)
	}
	if !expandsToPrefix(data) {
		return data
	}
	text, err := storage.Expand(data, maxContent)
	keyID, body, isEncoded := splitEncoded(string(text))
	if err != nil || !isEncoded {
		return data
	}
	var value content
	value, c.err = c.decode(keyID, body)
	if c.err != nil {
		return nil
	}
	return value.gzip()
}

// expandsToPrefix tells a blob that was stored in clear without expanding all of it.
func expandsToPrefix(data []byte) bool {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return false
	}
	start := make([]byte, len(prefix))
	_, err = io.ReadFull(r, start)
	return err == nil && string(start) == prefix
}

// blobs returns a converted copy.
func (c *conversion) blobs(all []storage.Blob) []storage.Blob {
	all = slices.Clone(all)
	for i, b := range all {
		all[i].Data = c.blob(b)
	}
	return all
}

type blobs struct {
	storage.Blobs
	*wrapper
}

func (w blobs) Put(ctx context.Context, b storage.Blob) error {
	if err := w.encodeForWrite(ctx, func(c *conversion) { b.Data = c.blob(b) }); err != nil {
		return err
	}
	return w.Blobs.Put(ctx, b)
}

func (w blobs) Get(ctx context.Context, name string) ([]byte, error) {
	data, err := w.Blobs.Get(ctx, name)
	if err != nil {
		return data, err
	}
	c := w.decoder(ctx)
	data = c.blob(storage.Blob{Name: name, Data: data})
	if c.err != nil {
		return nil, c.err
	}
	return data, nil
}

// List leaves out the mark, which is none of the hub's data.
func (w blobs) List(ctx context.Context, prefix, token string, limit int) ([]storage.BlobInfo, string, error) {
	found, next, err := w.Blobs.List(ctx, prefix, token, limit)
	return slices.DeleteFunc(found, func(b storage.BlobInfo) bool { return b.Name == MarkName }), next, err
}
