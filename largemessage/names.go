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

// blobName returns a new name under the owner's prefix. Use is "message" or "history". What is the kind of the message,
// or "Payload" or "State".
func blobName(owner history.Address, use, what string) string {
	return storage.BlobPrefix(owner) + use + "-" + ids.New() + "-" + what + ".json.gz"
}

// Blob is a stored blob, with what its name tells.
type Blob struct {
	storage.BlobInfo
	// Owned is false for a blob that no incarnation owns.
	Owned bool
	Owner history.Address
	// Message is the kind of the message that the blob holds, if it holds one.
	Message history.Kind
	// Payload says that the blob holds a payload of a record. A blob that holds neither is the back end's own.
	Payload bool
}

// These match the parts of the names that blobName makes.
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

// identify reads what a blob is from its name.
func identify(info storage.BlobInfo) Blob {
	owner, file, ok := storage.BlobOwner(info.Name)
	b := Blob{BlobInfo: info, Owner: owner, Owned: ok && ownIncarnation.MatchString(owner.Incarnation)}
	parts := ownFile.FindStringSubmatch(file)
	if parts == nil {
		// A message's blob with another form of name was not written here, so no incarnation owns it.
		b.Owned = b.Owned && !strings.HasPrefix(file, "message-")
		return b
	}
	use, what := parts[1], parts[2]
	if use == "message" {
		b.Message = history.Kind(what)
	} else {
		b.Payload = what == "Payload" || what == "State"
	}
	return b
}

// HoldsMessage reports whether a blob holds a message that is too large for a queue.
func (*Store) HoldsMessage(name string) bool {
	return identify(storage.BlobInfo{Name: name}).Message != ""
}
