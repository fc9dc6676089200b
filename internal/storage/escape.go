package storage

import (
	"cmp"
	"strings"
	"unicode"

	"github.com/taskhub-go/durable/history"
)

// An escape is ^ and one more character: ^ for itself, the position of a forbidden character, or a control character
// plus controlShift.
const (
	forbidden    = `/\#?`
	controlShift = 0xC0
)

// EscapeID returns an instance ID without the characters that keys and blob
// names cannot hold, by the rule of the Durable Task Framework. Different IDs
// stay different, and the result has no slash.
func EscapeID(id string) string {
	var b strings.Builder
	for _, r := range id {
		i := strings.IndexRune(forbidden, r)
		switch {
		case r == '^':
			b.WriteString("^^")
		case i >= 0:
			b.WriteByte('^')
			b.WriteByte('0' + byte(i))
		case unicode.IsControl(r):
			b.WriteByte('^')
			b.WriteRune(r + controlShift)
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
		case escaped && r >= controlShift:
			r -= controlShift
		}
		escaped = false
		b.WriteRune(r)
	}
	return b.String(), !escaped
}

// BlobOwner splits the name of a blob into the owner of its [BlobPrefix], and the rest.
func BlobOwner(name string) (owner history.Address, file string, ok bool) {
	parts := strings.Split(name, "/")
	if len(parts) != 3 {
		return owner, "", false
	}
	folder, incarnation, file := parts[0], parts[1], parts[2]
	// A folder that ends in mid-escape stands for an ID that ends in a dot.
	owner.InstanceID, _ = UnescapeID(folder)
	if incarnation != "any" {
		owner.Incarnation = incarnation
	}
	return owner, file, owner.InstanceID != "" && BlobPrefix(owner)+file == name
}

// BlobPrefix returns what the names of all the blobs of an incarnation start with.
func BlobPrefix(owner history.Address) string {
	return InstanceBlobPrefix(owner.InstanceID) + cmp.Or(owner.Incarnation, "any") + "/"
}

// InstanceBlobPrefix returns what the names of the blobs of all the incarnations of an instance ID start with.
func InstanceBlobPrefix(id string) string {
	folder := EscapeID(id)
	if strings.HasSuffix(folder, ".") {
		// URLs and Azure both give a meaning to a final dot. No escaped ID ends in mid-escape, so this is unambiguous.
		folder += "^"
	}
	return folder + "/"
}

// DTFxBlobs returns the patterns of the blobs that the Durable Task Framework keeps
// for an instance ID: those of its history, and those of its messages.
func DTFxBlobs(id string) []string {
	return []string{EscapeID(id) + "/history-*", id + "/message-*"}
}
