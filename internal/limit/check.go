package limit

import (
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/taskhub-go/durable/internal/ids"
)

// CheckLookup checks an ID to look for. It allows more than [CheckID], since the
// Durable Task Framework starts instances under IDs that a hub refuses.
func CheckLookup(id string) error {
	mayExist := id != "" && utf8.ValidString(id) && len(id) <= utf8.UTFMax*NameChars
	if mayExist {
		return nil
	}
	return CheckName("instance ID", id)
}

// CheckID checks the ID of a new instance.
func CheckID(id string) error {
	if ids.IsEntity(id) {
		return refusef(
			"instance ID %.40q starts with @, which is reserved for entities; start it with another character", id)
	}
	return CheckName("instance ID", id)
}

// CheckEntityName checks the name of a kind of entity.
func CheckEntityName(name string) error {
	if strings.Contains(name, "@") {
		return refusef("entity name %.40q holds an @; only a key may", name)
	}
	return CheckName("entity name", name)
}

// CheckEntity checks the ID of an entity. Its key may be empty, as the SDKs allow.
func CheckEntity(id string) error {
	name, key := ids.SplitEntity(id)
	if name == "" || id != ids.Entity(name, key) {
		return refusef("%.60q is no entity ID; it needs a name and a key, as in @account@alice", id)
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
		return refusef("%s %.40q… has %d characters; use at most %d", what, name, n, NameChars)
	case !utf8.ValidString(name):
		return refusef("%s %.40q is not valid UTF-8; encode binary data as hex or base64", what, name)
	case strings.ContainsFunc(name, unprintable):
		return refusef("%s %.40q holds a control character; remove it", what, name)
	}
	return nil
}

// unprintable reports whether r is a control character, or one of the two code points that XML cannot carry. An Azure
// queue sends its messages in XML.
func unprintable(r rune) bool { return unicode.IsControl(r) || r == 0xFFFE || r == 0xFFFF }

// CheckSize checks the encoded size of a payload.
func CheckSize(what string, size int) error {
	if size <= PayloadBytes {
		return nil
	}
	return refusef(
		"%s is %d bytes, over the limit of %d MiB; store the data elsewhere and pass a reference to it",
		what, size, PayloadBytes>>20)
}

// CheckSmall is [CheckSize] for a value with a lower limit.
func CheckSmall(what string, size, limit int) error {
	if size <= limit {
		return nil
	}
	return refusef("%s is %d bytes, over the limit of %d KiB; divide it, or store it elsewhere and pass a reference",
		what, size, limit>>10)
}

// CheckTimeLimit checks the time limit of an instance and its grace period. Zero stands for none, and for the default.
func CheckTimeLimit(timeout, grace time.Duration) error {
	switch {
	case timeout < 0:
		return refusef("the time limit is %v; give a positive one, or none", timeout)
	case grace < 0:
		return refusef("the grace period is %v; give a positive one, or none", grace)
	case grace > 0 && timeout == 0:
		return Refuse("there is a grace period but no time limit; give a time limit too")
	default:
		return nil
	}
}

// CheckTags checks a set of tags.
func CheckTags(tags map[string]string) error {
	for key, value := range tags {
		if err := CheckName("tag key", key); err != nil {
			return err
		}
		if !utf8.ValidString(value) {
			return refusef("the value of tag %q is not valid UTF-8; encode binary data as hex or base64", key)
		}
	}
	if size := TagsSize(tags); size > TagBytes {
		return refusef("the tags take %d bytes, over the limit of %d KiB; move bulky data into the input",
			size, TagBytes>>10)
	}
	return nil
}

// CheckToken checks a server's secret, which may be empty. The error does not quote the secret.
func CheckToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Refuse(
			"the token holds a space, a line end or a character beyond ASCII, which a header cannot carry; remove it")
	}
	return nil
}

// CheckHosts checks the names that a server is to answer to.
func CheckHosts(hosts []string) error {
	for _, host := range hosts {
		if host == "" || strings.ContainsAny(host, "/*@ ") {
			return refusef("the allowed host %.60q is no host name; give it as in hub.example.com", host)
		}
	}
	return nil
}

// CheckTime checks that a time can be stored.
func CheckTime(what string, t time.Time) error {
	if year := t.UTC().Year(); year > 9998 {
		return refusef("%s is in the year %d; choose a time before the year 9999", what, year)
	}
	return nil
}

// hubName is the strictest of the stores' rules, so that a name works on all of them.
var hubName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{2,44}$`)

// CheckHub checks a hub's name and its count of partitions, for which zero stands for the default.
func CheckHub(name string, partitions int) error {
	var nameErr, countErr error
	if !hubName.MatchString(name) {
		nameErr = refusef("hub name %.60q is invalid; use a letter and then 2 to 44 letters or digits", name)
	}
	if partitions < 0 || partitions > Partitions {
		countErr = refusef("the partition count is %d; use 1 to %d", partitions, Partitions)
	}
	return errors.Join(nameErr, countErr)
}
