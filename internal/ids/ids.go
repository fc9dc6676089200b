// Package ids makes the identifiers and time stamps that a hub stores.
//
// Replay depends on the results of [Derive], [Fraction] and [Deadline], so those must never change.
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
	_, _ = rand.Read(b[:]) // It never fails.
	return hex.EncodeToString(b[:])
}

// NewOrdered is like [New], but later IDs sort after earlier ones, which keeps
// writes to an index of them together.
func NewOrdered() string {
	var b [16]byte
	// The first six bytes hold the time, and the other ten are random.
	binary.BigEndian.PutUint64(b[:], uint64(time.Now().UnixMilli())<<16)
	_, _ = rand.Read(b[6:])
	return hex.EncodeToString(b[:])
}

// Derive returns an ID of the same form that depends only on its parts.
func Derive(parts ...string) string {
	sum := hash(parts)
	return hex.EncodeToString(sum[:16])
}

// Entity returns the instance ID of an entity. The case of the name does not matter, but that of the key does.
func Entity(name, key string) string { return "@" + strings.ToLower(name) + "@" + key }

// IsEntity reports whether an instance ID is in the range of entities.
func IsEntity(id string) bool { return strings.HasPrefix(id, "@") }

// HubPrefix starts the IDs of the records that a hub keeps for itself. No entity has such an ID, since its name would
// be empty.
const HubPrefix = "@@"

// IsHubRecord reports whether an ID is that of a record which a hub keeps for itself.
func IsHubRecord(id string) bool { return strings.HasPrefix(id, HubPrefix) }

// SplitEntity is the inverse of [Entity].
func SplitEntity(id string) (name, key string) {
	name, key, _ = strings.Cut(strings.TrimPrefix(id, "@"), "@")
	return name, key
}

// EventKey returns the form in which the names of events are compared.
func EventKey(name string) string { return strings.ToLower(name) }

// Selects reports whether an instance has the incarnation and the execution that a names, if it names any.
func Selects(a history.Address, in tracking.Instance) bool {
	sameIncarnation := a.Incarnation == "" || a.Incarnation == in.Incarnation
	sameExecution := a.ExecutionID == "" || a.ExecutionID == in.ExecutionID
	return sameIncarnation && sameExecution
}

// GUID writes 32 hex digits in the usual groups.
func GUID(h string) string {
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}

func hash(parts []string) [sha256.Size]byte {
	return sha256.Sum256([]byte(strings.Join(parts, "\x00")))
}

// Fraction returns a number from 0 up to 1 that depends only on its parts, and is evenly spread.
func Fraction(parts ...string) float64 {
	sum := hash(parts)
	return float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)
}
