package azure

import (
	"slices"
	"strings"
	"unicode"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// filterFor returns a filter that selects at least the status rows that match q, and stays within the service's 15
// comparisons. Tags and ancestors have no columns, so the filter leaves them out.
func filterFor(q tracking.Query) string {
	var terms []string
	if isInTimeRange(q.Since) {
		terms = append(terms, "CreatedTime ge datetime'"+formatTime(q.Since)+"'")
	}
	if isInTimeRange(q.Until) {
		terms = append(terms, "CreatedTime le datetime'"+formatTime(q.Until)+"'")
	}
	if term := statusFilter(q.Statuses); term != "" {
		terms = append(terms, term)
	}
	if q.Name != "" {
		terms = append(terms, "Name eq "+literal(q.Name))
	}
	if q.Stalled {
		terms = append(terms, "IsStalled eq true")
	} else if q.IDPrefix == "@" {
		after := successor(ids.HubPrefix)
		terms = append(terms, "PartitionKey lt "+literal(ids.HubPrefix)+" or PartitionKey ge "+literal(after))
	}
	if prefix := storage.EscapeID(q.IDPrefix); prefix != "" {
		terms = append(terms, "PartitionKey ge "+literal(prefix))
		if end := successor(prefix); end != "" {
			terms = append(terms, "PartitionKey lt "+literal(end))
		}
	}
	if len(terms) < 2 {
		return strings.Join(terms, "")
	}
	return "(" + strings.Join(terms, ") and (") + ")"
}

// statusFilter names each status once, however often it is wanted.
func statusFilter(wanted []history.Status) string {
	var terms []string
	for _, s := range statuses {
		// A row of the framework's may say ContinuedAsNew of a running instance.
		isWantedAsRunning := s == history.ContinuedAsNew && slices.Contains(wanted, history.Running)
		if slices.Contains(wanted, s) || isWantedAsRunning {
			terms = append(terms, "RuntimeStatus eq "+literal(string(s)))
		}
	}
	return strings.Join(terms, " or ")
}

func partitionFilter(key string) string { return "PartitionKey eq " + literal(key) }

// keyRange is the filter for the rows of a partition from one RowKey up to, and not including, another.
func keyRange(key, from, before string) string {
	return partitionFilter(key) + " and RowKey ge " + literal(from) + " and RowKey lt " + literal(before)
}

// literal returns text as a filter quotes it.
func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// successor returns the first text after all that start with prefix, or "" if there is none.
//
// The service compares UTF-16. In that order the characters above U+FFFF come between U+D7FF and U+E000, and U+FFFF is
// the last.
func successor(prefix string) string {
	runes := []rune(strings.TrimRight(prefix, "\uFFFF"))
	if len(runes) == 0 {
		return ""
	}
	last := len(runes) - 1
	switch runes[last] {
	case 0xD7FF:
		runes[last] = 0x10000
	case unicode.MaxRune:
		runes[last] = 0xE000
	default:
		runes[last]++
	}
	return string(runes)
}
