package memory

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

type blobs struct{ *handle }

type blob struct {
	data    []byte
	written time.Time
}

func (h blobs) Put(ctx context.Context, b storage.Blob) error {
	data := bytes.Clone(b.Data)
	return h.do(ctx, func() error {
		h.blobs[b.Name] = blob{data, time.Now()}
		return nil
	})
}

func (h blobs) Get(ctx context.Context, name string) (data []byte, err error) {
	err = h.do(ctx, func() error {
		b, found := h.blobs[name]
		if !found {
			return storage.ErrNoBlob
		}
		data = b.data
		return nil
	})
	return bytes.Clone(data), err
}

func (h blobs) Delete(ctx context.Context, name string) error {
	return h.do(ctx, func() error {
		delete(h.blobs, name)
		return nil
	})
}

func (h blobs) List(
	ctx context.Context, prefix, token string, limit int,
) (found []storage.BlobInfo, next string, err error) {
	err = h.do(ctx, func() error {
		var names []string
		names, next = pageOfKeys(h.blobs, prefix, token, limit)
		for _, name := range names {
			found = append(found, storage.BlobInfo{Name: name, Written: h.blobs[name].written})
		}
		return nil
	})
	return found, next, err
}

// pageOfKeys returns, in order, up to limit keys that have the prefix and are greater than after. If there are more,
// last is the value of after for the next page.
func pageOfKeys[V any](m map[string]V, prefix, after string, limit int) (keys []string, last string) {
	for key := range m {
		if key > after && strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	if len(keys) > limit {
		return keys[:limit], keys[limit-1]
	}
	return keys, ""
}
