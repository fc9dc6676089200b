package azure

import (
	"slices"
	"strings"
	"unicode"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// filterFor returns a filter that selects at least the rows that match q, within
// the service's 15 comparisons. Tags and ancestors are no columns, so it leaves them out.
func filterFor(q tracking.Query) string {
	var terms []string
	if inRange(q.Since) {
		terms = append(terms, "CreatedTime ge datetime'"+formatTime(q.Since)+"'")
	}
	if inRange(q.Until) {
		terms = append(terms, "CreatedTime le datetime'"+formatTime(q.Until)+"'")
	}
	var wanted []string
	for _, s := range statuses {
		if slices.Contains(q.Statuses, s) || (s == history.ContinuedAsNew && slices.Contains(q.Statuses, history.Running)) {
			wanted = append(wanted, "RuntimeStatus eq "+literal(string(s)))
		}
	}
	if len(wanted) > 0 {
		terms = append(terms, strings.Join(wanted, " or "))
	}
	if q.Name != "" {
		terms = append(terms, "Name eq "+literal(q.Name))
	}
	if q.Stalled {
		terms = append(terms, "IsStalled eq true")
	}
	if prefix := storage.EscapeID(q.IDPrefix); prefix != "" {
		terms = append(terms, "PartitionKey ge "+literal(prefix))
		if successor(prefix) != "" {
			terms = append(terms, "PartitionKey lt "+literal(successor(prefix)))
		}
	}
	if len(terms) < 2 {
		return strings.Join(terms, "")
	}
	return "(" + strings.Join(terms, ") and (") + ")"
}

// successor returns the first text after all that start with prefix, or "" if there is none. The
// service compares UTF-16, in which the planes above U+FFFF come between U+D7FF and U+E000.
func successor(prefix string) string {
	runes := []rune(strings.TrimRight(prefix, "\uFFFF"))
	if len(runes) == 0 {
		return ""
	}
	switch last := &runes[len(runes)-1]; *last {
	case 0xD7FF:
		*last = 0x10000
	case unicode.MaxRune:
		*last = 0xE000
	default:
		*last++
	}
	return string(runes)
}
