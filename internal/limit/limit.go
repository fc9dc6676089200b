// Package limit states the bounds on what users hand to a hub, and checks them.
// They are the same on every back end, and are checked before anything is written.
package limit

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
)

// The bounds.
const (
	PayloadBytes  = 32 << 20
	NameChars     = 256 // of an ID, a name or a tag's key
	TagBytes      = 128 << 10
	HistoryEvents = 500_000 // a fan-out of 100,000 needs at most 400,000
	HistoryBytes  = 1 << 30
	Partitions    = 64
	Branches      = 10_000 // of one execution, at a time
	LockSet       = 1000   // entities in one lock
	Sends         = 10_000 // messages from one operation
)

// ErrInvalid is matched by every refusal of bad input.
var ErrInvalid = errors.New("invalid argument")

type refusal string

func (r refusal) Error() string        { return string(r) }
func (r refusal) Is(target error) bool { return target == ErrInvalid }

// Refuse returns an error with this text that matches [ErrInvalid].
func Refuse(text string) error { return refusal(text) }

// Statuses lists those that an instance can have.
var Statuses = []history.Status{
	history.Pending, history.Running, history.Suspended, history.Completed, history.Failed, history.Terminated, history.Canceled,
}

// ParseStatus finds a status by its name, in any case.
func ParseStatus(name string) (history.Status, error) {
	names := make([]string, len(Statuses))
	for i, s := range Statuses {
		if names[i] = string(s); strings.EqualFold(names[i], name) {
			return s, nil
		}
	}
	return "", Refuse(fmt.Sprintf("%.40q is not a status; use one of %s", name, strings.Join(names, ", ")))
}

// CheckLookup checks an ID to look for. It allows more than [CheckID], since the
// Durable Task Framework starts instances under IDs that we would not.
func CheckLookup(id string) error {
	if id != "" && utf8.ValidString(id) && len(id) <= utf8.UTFMax*NameChars {
		return nil
	}
	return CheckName("instance ID", id)
}

// CheckID checks the ID of a new instance.
func CheckID(id string) error {
	if ids.IsEntity(id) {
		return Refuse(fmt.Sprintf("instance ID %.40q starts with @, which is reserved for entities; start it with another character", id))
	}
	return CheckName("instance ID", id)
}

// CheckEntityName checks the name of a kind of entity.
func CheckEntityName(name string) error {
	if strings.Contains(name, "@") {
		return Refuse(fmt.Sprintf("entity name %.40q holds an @; only a key may", name))
	}
	return CheckName("entity name", name)
}

// CheckEntity checks the ID of an entity.
func CheckEntity(id string) error {
	name, key := ids.SplitEntity(id)
	if name == "" || key == "" || id != ids.Entity(name, key) {
		return Refuse(fmt.Sprintf("%.60q is no entity ID; it needs a name and a key, as in @account@alice", id))
	}
	return CheckName("entity ID", id)
}

// CheckVersion checks the version of an orchestration, which may be empty.
func CheckVersion(version string) error {
	if version == "" {
		return nil
	}
	return CheckName("version", version)
}

// CheckName checks an identifier. What says which, as in "event name".
func CheckName(what, name string) error {
	switch n := utf8.RuneCountInString(name); {
	case n == 0:
		return Refuse(what + " is empty; give at least one character")
	case n > NameChars:
		return Refuse(fmt.Sprintf("%s %.40q… has %d characters; use at most %d", what, name, n, NameChars))
	case !utf8.ValidString(name):
		return Refuse(fmt.Sprintf("%s %.40q is not valid UTF-8; encode binary data as hex or base64", what, name))
	case strings.ContainsFunc(name, unprintable):
		return Refuse(fmt.Sprintf("%s %.40q holds a control character; remove it", what, name))
	}
	return nil
}

// unprintable also covers the two code points that XML, and so an Azure queue, cannot carry.
func unprintable(r rune) bool { return unicode.IsControl(r) || r == 0xFFFE || r == 0xFFFF }

// CheckSize checks the encoded size of a payload.
func CheckSize(what string, size int) error {
	if size <= PayloadBytes {
		return nil
	}
	return Refuse(fmt.Sprintf("%s is %d bytes, over the limit of %d MiB; store the data elsewhere and pass a reference to it",
		what, size, PayloadBytes>>20))
}

// CheckTags checks a set of tags.
func CheckTags(tags map[string]string) error {
	size := 0
	for key, value := range tags {
		if err := CheckName("tag key", key); err != nil {
			return err
		}
		if !utf8.ValidString(value) {
			return Refuse(fmt.Sprintf("the value of tag %q is not valid UTF-8; encode binary data as hex or base64", key))
		}
		size += len(key) + len(value)
	}
	if size > TagBytes {
		return Refuse(fmt.Sprintf("the tags take %d bytes, over the limit of %d KiB; move bulky data into the input", size, TagBytes>>10))
	}
	return nil
}

// CheckTime checks that a time can be stored.
func CheckTime(what string, t time.Time) error {
	if year := t.UTC().Year(); year > 9998 {
		return Refuse(fmt.Sprintf("%s is in the year %d; choose a time before the year 9999", what, year))
	}
	return nil
}
