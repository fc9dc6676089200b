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
	"github.com/taskhub-go/durable/tracking"
)

// The bounds.
const (
	PayloadBytes    = 32 << 20
	NameChars       = 256 // of an ID, a name or a tag's key
	TagBytes        = 128 << 10
	HistoryEvents   = 500_000 // a fan-out of 100,000 needs at most 400,000
	HistoryBytes    = 1 << 30
	Partitions      = 64
	Branches        = 10_000    // of one execution, at a time
	LockSet         = 1000      // entities in one lock
	Sends           = 10_000    // messages from one operation
	Ancestors       = 8         // that a child records beside its parent
	SendBytes       = 256 << 20 // in the messages of one operation
	UnreadNames     = 100       // of the events that a status counts as unread
	PageSize        = 1000      // instances in one page
	DefaultPageSize = 100
	// ReplyBytes leaves a page or a batch within the 4 MiB that most gRPC clients accept.
	ReplyBytes = 3 << 20
	// Window is how long the ID of a message is remembered at the least.
	Window = 24 * time.Hour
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
		names[i] = string(s)
		if strings.EqualFold(names[i], name) {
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

// CheckEntity checks the ID of an entity. Its key may be empty, as the SDKs allow.
func CheckEntity(id string) error {
	name, key := ids.SplitEntity(id)
	if name == "" || id != ids.Entity(name, key) {
		return Refuse(fmt.Sprintf("%.60q is no entity ID; it needs a name and a key, as in @account@alice", id))
	}
	return CheckName("entity ID", id)
}

// CheckVersion checks the version of an orchestration, which may be empty.
func CheckVersion(version string) error { return CheckOptional("version", version) }

// CheckOptional is [CheckName] for an identifier that may be empty.
func CheckOptional(what, name string) error {
	if name == "" {
		return nil
	}
	return CheckName(what, name)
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

// CheckToken checks a server's secret, which may be empty. It never quotes it.
func CheckToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Refuse("the token holds a space, a line end or a character beyond ASCII, which a header cannot carry; remove it")
	}
	return nil
}

// CheckHosts checks the names that a server is to answer to.
func CheckHosts(hosts []string) error {
	for _, host := range hosts {
		if host == "" || strings.ContainsAny(host, "/*@ ") {
			return Refuse(fmt.Sprintf("the allowed host %.60q is no host name; give it as in hub.example.com", host))
		}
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

// Storable moves a time to within the years 1970 to 9998. Other systems use the least
// and greatest times that they have for "always" and "never".
func Storable(t time.Time) time.Time {
	if last := time.Date(9998, 12, 31, 0, 0, 0, 0, time.UTC); t.After(last) {
		return last
	}
	return ids.Later(t.UTC(), time.Unix(0, 0).UTC())
}

// EventSize returns what an event counts towards [HistoryBytes].
func EventSize(e history.Event) int { return len(e.Payload.Text()) + FailureSize(e.Failure) }

// Weight estimates the bytes that an instance takes in a reply.
func Weight(in tracking.Instance) int {
	n := 512 + len(in.ID) + len(in.Stalled) + len(in.Input.Text()) + len(in.Output.Text()) + len(in.CustomStatus.Text()) + FailureSize(in.Failure)
	for key, value := range in.Tags {
		n += len(key) + len(value)
	}
	return n
}
