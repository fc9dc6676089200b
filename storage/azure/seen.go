package azure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/tracking"
)

// The seen set holds the IDs of the messages that have taken effect. Its rows have no ExecutionId, so the framework
// passes over them. A commit adds one loose row, which needs no read. Once there are many, a commit repacks them into
// a few full rows.
const (
	seenPrefix   = "seen-"
	loosePrefix  = seenPrefix + "new-"
	maxLooseRows = 32
	seenPerRow   = 300
)

func looseKey(n int) string { return fmt.Sprintf("%s%02d", loosePrefix, n) }

// hasSeenRow reports whether a row is part of the seen set as of s. A loose row may be from a later commit.
func (s state) hasSeenRow(row tableRow) bool {
	key := row.rowKey()
	if strings.HasPrefix(key, loosePrefix) {
		return key < looseKey(s.Loose)
	}
	return strings.HasPrefix(key, seenPrefix)
}

// prefixToRepack returns the prefix of the rows that a change must repack, or "" if it needs at most a loose row.
func prefixToRepack(old state, c tracking.Change) string {
	// A record that the framework has written to may have been ours before, and have rows that no state counts.
	mayHaveUncountedRows := old.DTFxRow != nil && old.ETag != ""
	if !c.Forget.IsZero() || mayHaveUncountedRows {
		return seenPrefix
	}
	needsTooManyRows := len(c.Seen) > 0 && old.Loose == maxLooseRows
	if len(c.Seen) > seenPerRow || needsTooManyRows {
		return loosePrefix
	}
	return ""
}

func (p *plan) addLooseSeen(entries []tracking.Seen) error {
	if len(entries) == 0 {
		return nil
	}
	rowKey := looseKey(p.next.Loose)
	p.next.Loose++
	return p.addSeenRow(rowKey, entries)
}

// repackSeen replaces rows by full ones, which hold the entries that the change keeps and those that it adds.
func (p *plan) repackSeen(rows []tableRow, c tracking.Change, read blobReader) error {
	isForgotten := func(e tracking.Seen) bool { return !c.Forget.IsZero() && !e.Stamp.After(c.Forget) }
	var all []tracking.Seen
	for _, row := range rows {
		entries, err := getExtra[[]tracking.Seen](row, read)
		if err != nil {
			return err
		}
		all = append(all, slices.DeleteFunc(entries, isForgotten)...)
		p.writes = append(p.writes, remove(p.key, row.rowKey()))
	}
	all = append(all, c.Seen...)

	p.next.Loose = 0
	number := len(rows)
	for entries := range slices.Chunk(all, seenPerRow) {
		rowKey := fmt.Sprintf("%s%s-%d", seenPrefix, p.next.Token, number)
		if err := p.addSeenRow(rowKey, entries); err != nil {
			return err
		}
		number++
	}
	return nil
}

func (p *plan) addSeenRow(rowKey string, entries []tracking.Seen) error {
	row := newRow(p.key, rowKey)
	if err := setExtra(row, entries, chunksAlone, &p.otherBlobs); err != nil {
		return err
	}
	p.writes = append(p.writes, upsert(row))
	return nil
}
