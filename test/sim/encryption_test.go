package sim

import (
	"context"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/storage"
)

// isEncrypted selects a quarter of the seeds, and leaves the rest of their plans as it is.
func (s *sim) isEncrypted() bool { return s.seed%4 == 3 }

// encrypted returns a store that encrypts all that it is given. The codec lies below the faults and the auditor, which
// must see clear values, so the processes know nothing of it.
func encrypted(store storage.Store) storage.Store {
	return storage.NewStore(func(ctx context.Context, spec storage.Spec) (*storage.Hub, error) {
		hub, err := storage.Open(ctx, store, spec)
		if err != nil {
			return nil, err
		}
		aes, err := codec.NewAES([][]byte{make([]byte, codec.KeyBytes)})
		if err != nil {
			return nil, err
		}
		keepFormat := func(context.Context, *storage.Hub) error { return nil }
		err = codec.Attach(ctx, hub, aes, keepFormat)
		hub.Blobs = withoutMark{hub.Blobs}
		hub.Encoding = nil
		hub.Stored = nil
		return hub, err
	})
}

type withoutMark struct{ storage.Blobs }

func (w withoutMark) Get(ctx context.Context, name string) ([]byte, error) {
	if name == codec.MarkName {
		return nil, storage.ErrNoBlob
	}
	return w.Blobs.Get(ctx, name)
}
