package storage

import (
	"cmp"
	"strings"

	"github.com/taskhub-go/durable/history"
)

const forbidden = `/\#?`

// EscapeID returns an instance ID without the characters that keys and blob
// names cannot hold, by the rule of the Durable Task Framework. Different IDs
// stay different, and the result has no slash.
func EscapeID(id string) string {
	var b strings.Builder
	for _, r := range id {
		switch i := strings.IndexRune(forbidden, r); {
		case r == '^':
			b.WriteString("^^")
		case i >= 0:
			b.WriteByte('^')
			b.WriteByte('0' + byte(i))
		case r < 0x20 || (r >= 0x7F && r <= 0x9F):
			b.WriteByte('^')
			b.WriteRune(r + 0xC0)
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

// UnescapeID is the inverse of [EscapeID]. It reports false for a key that ends in mid-escape.
func UnescapeID(key string) (id string, ok bool) {
	var b strings.Builder
	escaped := false
	for _, r := range key {
		switch {
		case !escaped && r == '^':
			escaped = true
			continue
		case escaped && r >= '0' && r <= '3':
			r = rune(forbidden[r-'0'])
		case escaped && r >= 0xC0:
			r -= 0xC0
		}
		escaped = false
		b.WriteRune(r)
	}
	return b.String(), !escaped
}

// BlobOwner is the inverse of [BlobPrefix], for the name of a blob. It also returns the rest of that.
func BlobOwner(name string) (owner history.Address, file string, ok bool) {
	parts := strings.Split(name, "/")
	if len(parts) != 3 {
		return owner, "", false
	}
	// A folder that ends in mid-escape stands for an ID that ends in a dot.
	owner.InstanceID, _ = UnescapeID(parts[0])
	if parts[1] != "any" {
		owner.Incarnation = parts[1]
	}
	return owner, parts[2], owner.InstanceID != "" && BlobPrefix(owner)+parts[2] == name
}

// BlobPrefix returns what the names of all the blobs of an incarnation start with.
func BlobPrefix(owner history.Address) string {
	folder := EscapeID(owner.InstanceID)
	if strings.HasSuffix(folder, ".") {
		folder += "^" // URLs and Azure both give a meaning to a final dot, and no escaped ID ends like this
	}
	return folder + "/" + cmp.Or(owner.Incarnation, "any") + "/"
}

// ForeignBlobs returns the patterns of the blobs that the Durable Task Framework keeps
// for an instance ID: those of its history, and those of its messages.
func ForeignBlobs(id string) []string {
	return []string{EscapeID(id) + "/history-*", id + "/message-*"}
}
