package ids

import "time"

// Now returns the time as every store can keep it: UTC, in whole microseconds.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// Never is the latest time that every store can keep. It stands for any later one.
var Never = time.Date(9998, 12, 31, 23, 59, 59, 0, time.UTC)

// Deadline rounds t up to a whole millisecond in UTC, so that it survives every
// store and SDK unchanged and still never comes early. A time beyond [Never] becomes Never.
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
