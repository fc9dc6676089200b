// Package ids makes the identifiers and time stamps that a hub stores.
package ids

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// New returns 32 lower-case hex digits that nobody else will make.
func New() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	return hex.EncodeToString(b[:])
}

// NewOrdered is like [New], but later IDs sort after earlier ones, which keeps
// writes to an index of them together.
func NewOrdered() string {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], uint64(time.Now().UnixMilli())<<16)
	_, _ = rand.Read(b[6:])
	return hex.EncodeToString(b[:])
}

// Derive returns an ID of the same form that depends only on its parts.
func Derive(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// Now returns the time as every store can keep it: UTC, in whole microseconds.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// Never is the latest time that every store can keep. It stands for any later one.
var Never = time.Date(9998, 12, 31, 23, 59, 59, 0, time.UTC)

// Deadline rounds t up to a whole millisecond in UTC, so that it survives every
// store and SDK unchanged and still never comes early. A time beyond [Never] becomes that.
func Deadline(t time.Time) time.Time {
	if IsNever(t) {
		return Never
	}
	return t.UTC().Add(time.Millisecond - 1).Truncate(time.Millisecond)
}

// IsNever reports whether t is at or beyond [Never]. It compares seconds, since
// the greatest values of [time.Unix] overflow, and then compare as long past.
func IsNever(t time.Time) bool { return t.Unix() >= Never.Unix() }

// IsAfter is [time.Time.After] for a time t that may be any that Go can express.
func IsAfter(t, now time.Time) bool { return IsNever(t) || t.After(now) }

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Entity returns the instance ID of an entity. Its name has no case, and its key has.
func Entity(name, key string) string { return "@" + strings.ToLower(name) + "@" + key }

// IsEntity reports whether an instance ID is in the range of entities.
func IsEntity(id string) bool { return strings.HasPrefix(id, "@") }

// SplitEntity is the inverse of [Entity].
func SplitEntity(id string) (name, key string) {
	name, key, _ = strings.Cut(strings.TrimPrefix(id, "@"), "@")
	return name, key
}

// EventKey is the same for the names of events that match.
func EventKey(name string) string { return strings.ToLower(name) }

// Selects reports whether an instance has the incarnation and the execution that a names, if it names any.
func Selects(a history.Address, in tracking.Instance) bool {
	return (a.Incarnation == "" || a.Incarnation == in.Incarnation) && (a.ExecutionID == "" || a.ExecutionID == in.ExecutionID)
}

// GUID writes 32 hex digits in the usual groups.
func GUID(h string) string {
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}

// Fraction returns a number from 0 up to 1 that depends only on its parts, and is evenly spread.
func Fraction(parts ...string) float64 {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)
}
