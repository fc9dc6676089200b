package storage

import "strings"

// EscapeID returns an instance ID without the characters that keys and blob
// names cannot hold, by the rule of the Durable Task Framework. Different IDs
// stay different, and the result has no slash.
func EscapeID(id string) string {
	var b strings.Builder
	for _, r := range id {
		switch i := strings.IndexRune(`/\#?`, r); {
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
