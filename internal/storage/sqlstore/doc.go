// Package sqlstore holds what the SQL back ends have in common: the form in which rows hold heads, histories and tags,
// the tokens of listings, and the limits. It does no I/O. Each back end has its own schema and statements.
package sqlstore

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/tracking"
)

// Corrupt marks an error in decoding a column as tracking.ErrCorrupt. It returns nil for nil.
func Corrupt(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s: %w", tracking.ErrCorrupt, what, err)
}

// FormatPair returns two numbers as text, for a key, a revision or a token.
func FormatPair(a, b int64) string { return FormatNumber(a) + "." + FormatNumber(b) }

// ParsePair is the inverse of [FormatPair]. It gives zero for a part that is no number.
func ParsePair(text string) (a, b int64) {
	first, second, _ := strings.Cut(text, ".")
	return ParseNumber(first), ParseNumber(second)
}

// FormatNumber returns a number as short text.
func FormatNumber(n int64) string { return strconv.FormatInt(n, 36) }

// ParseNumber is the inverse of [FormatNumber]. It gives zero for text that is no number.
func ParseNumber(text string) int64 {
	n, _ := strconv.ParseInt(text, 36, 64)
	return n
}

// AfterPrefix sorts after all text that starts with prefix, because no UTF-8 holds the byte that it adds.
func AfterPrefix(prefix string) string { return prefix + "\xff" }
