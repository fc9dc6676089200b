package largemessage

import (
	"context"
	"iter"
	"regexp"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

func blobName(owner history.Address, use, what string) string {
	return storage.BlobPrefix(owner) + use + "-" + ids.New() + "-" + what + ".json.gz"
}

// Blob is a stored blob, with what its name tells.
type Blob struct {
	storage.BlobInfo
	// Owned is false for a blob that no incarnation owns.
	Owned bool
	Owner history.Address
	// Message is the kind of the message that it holds, if any. Payload says that it holds
	// a payload of a record. With neither, it is the back end's own.
	Message history.Kind
	Payload bool
}

var (
	ownIncarnation = regexp.MustCompile(`^([0-9a-f]{32})?$`)
	ownFile        = regexp.MustCompile(`^(message|history)-[0-9a-f]{32}-(\w+)\.json\.gz$`)
)

// All yields the hub's blobs in order of their names, and stops after an error.
func (s *Store) All(ctx context.Context) iter.Seq2[Blob, error] {
	return func(yield func(Blob, error) bool) {
		for info, err := range storage.ListBlobs(ctx, s.hub.Blobs, "") {
			if !yield(identify(info), err) {
				return
			}
		}
	}
}

func identify(info storage.BlobInfo) Blob {
	owner, file, ok := storage.BlobOwner(info.Name)
	b := Blob{BlobInfo: info, Owner: owner, Owned: ok && ownIncarnation.MatchString(owner.Incarnation)}
	if parts := ownFile.FindStringSubmatch(file); parts != nil && parts[1] == "message" {
		b.Message = history.Kind(parts[2])
	} else if parts != nil {
		b.Payload = parts[2] == "Payload"
	} else if strings.HasPrefix(file, "message-") {
		b.Owned = false
	}
	return b
}
