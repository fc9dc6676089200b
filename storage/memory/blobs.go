package memory

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/internal/storage"
)

type blobs struct{ *handle }

func (h blobs) Put(ctx context.Context, b storage.Blob) error {
	data := bytes.Clone(b.Data)
	return h.do(ctx, func() error {
		h.blobs[b.Name] = data
		return nil
	})
}

func (h blobs) Get(ctx context.Context, name string) (data []byte, err error) {
	err = h.do(ctx, func() error {
		var found bool
		if data, found = h.blobs[name]; !found {
			return storage.ErrNoBlob
		}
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

func (h blobs) List(ctx context.Context, prefix, token string, limit int) (names []string, next string, err error) {
	err = h.do(ctx, func() error {
		names, next = pageOfKeys(h.blobs, prefix, token, limit)
		return nil
	})
	return names, next, err
}

// pageOfKeys returns, in order, the first keys that have the prefix and sort
// after a key. If there are more, last is the one to go on after.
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
