package limit

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"
)

// queueName is the strictest of the stores' rules, so that a name works on all of them.
var queueName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

// CheckQueue checks the name of a queue of activities.
func CheckQueue(name string) error {
	if name == "" {
		return Refuse(`a queue name is empty; the default queue is named "default"`)
	}
	if len(name) > QueueChars || !queueName.MatchString(name) {
		return refusef("queue name %.60q is invalid; use up to %d lower-case letters and digits, "+
			"with single hyphens between them, as in gpu-large", name, QueueChars)
	}
	return nil
}

// CheckQueues checks the names of some queues of activities.
func CheckQueues(names []string) error {
	var errs []error
	for _, name := range names {
		errs = append(errs, CheckQueue(name))
	}
	return errors.Join(errs...)
}

// CheckPriority checks the priority of a call or a start.
func CheckPriority(priority int) error {
	if priority < -Priority || priority > Priority {
		return refusef("the priority is %d; use one from %d to %d", priority, -Priority, Priority)
	}
	return nil
}

// CheckLimitName checks the name of a limit.
func CheckLimitName(name string) error {
	if n := utf8.RuneCountInString(name); n > LimitChars {
		return refusef("limit name %.40q… has %d characters; use at most %d", name, n, LimitChars)
	}
	if strings.Contains(name, "@") {
		return refusef("limit name %q holds an @, as only a key may; use a name without one", name)
	}
	return CheckName("limit name", name)
}

// CheckLimitKey checks the name of a limit and one of its keys, which may be empty.
func CheckLimitKey(name, key string) error {
	return cmp.Or(CheckLimitName(name), CheckOptional("limit key", key))
}
