package azure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/tracking"
)

// The seen set lies in rows that have no ExecutionId, which the framework passes
// over. A commit adds one loose row; once there are many they are packed together.
const (
	seenPrefix  = "seen-"
	loosePrefix = seenPrefix + "new-"
	looseRows   = 32
	seenPerRow  = 300
)

func looseKey(n int) string { return fmt.Sprintf("%s%02d", loosePrefix, n) }

// counts reports whether a row is part of the seen set as of s, and not from a later commit.
func (s state) counts(row tableRow) bool {
	key := row.rowKey()
	return strings.HasPrefix(key, seenPrefix) && (!strings.HasPrefix(key, loosePrefix) || key < looseKey(s.Loose))
}

// repacks returns the prefix of the rows that a change must pack afresh, if any.
func repacks(old state, c tracking.Change) string {
	switch {
	case !c.Forget.IsZero() || (old.DTFxRow != nil && old.ETag != ""): // it may have been ours before
		return seenPrefix
	case len(c.Seen) > seenPerRow || (len(c.Seen) > 0 && old.Loose == looseRows):
		return loosePrefix
	default:
		return ""
	}
}

// repack replaces rows by fuller ones, that hold what the change keeps of them and adds.
func repack(key, token string, rows []tableRow, c tracking.Change, read fetch, s *spill) (writes []write, err error) {
	var kept []tracking.Seen
	for _, row := range rows {
		entries, err := getExtra[[]tracking.Seen](row, read)
		if err != nil {
			return nil, err
		}
		kept = append(kept, slices.DeleteFunc(entries, func(e tracking.Seen) bool { return !c.Forget.IsZero() && !e.Stamp.After(c.Forget) })...)
		writes = append(writes, remove(key, row.rowKey()))
	}
	for entries := range slices.Chunk(append(kept, c.Seen...), seenPerRow) {
		row := newRow(key, fmt.Sprintf("%s%s-%d", seenPrefix, token, len(writes)))
		if err := setExtra(row, entries, chunksAlone, s); err != nil {
			return nil, err
		}
		writes = append(writes, upsert(row))
	}
	return writes, nil
}
