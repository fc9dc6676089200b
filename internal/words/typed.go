package words

import (
	"fmt"
	"strings"

	"github.com/taskhub-go/durable/internal/limit"
)

// Spaces around what a person types or pastes are seldom meant, so they are dropped. Yet an ID, a name or a tag may
// truly start or end with a space. Such a text is written in double quotes. Around any other text, quotes are plain
// characters.

// ParseText returns what a person means by a text.
func ParseText(typed string) string {
	text := strings.TrimSpace(typed)
	if inner, isQuoted := cutQuotes(text); isQuoted && needsQuotes(inner) {
		return inner
	}
	return text
}

// FormatText is the inverse of [ParseText].
func FormatText(text string) string {
	if needsQuotes(text) {
		return `"` + text + `"`
	}
	return text
}

// needsQuotes reports whether a text has a space at either end, within any number of quotes.
func needsQuotes(text string) bool {
	for isQuoted := true; isQuoted; text, isQuoted = cutQuotes(text) {
		if text != strings.TrimSpace(text) {
			return true
		}
	}
	return false
}

func cutQuotes(text string) (inner string, isQuoted bool) {
	rest, hasOpening := strings.CutPrefix(text, `"`)
	inner, hasClosing := strings.CutSuffix(rest, `"`)
	return inner, hasOpening && hasClosing
}

// ParseTags reads pairs such as region=north as a person writes them: each side is read by [ParseText]. An error calls
// a pair by what, such as "--tag".
func ParseTags(what string, pairs []string) (map[string]string, error) {
	return parseTags(what, pairs, ParseText)
}

// ParseExactTags is like [ParseTags] for pairs from a program or a shell, in which every character is meant.
func ParseExactTags(what string, pairs []string) (map[string]string, error) {
	return parseTags(what, pairs, func(side string) string { return side })
}

// FormatTag returns a pair as [ParseTags] reads it.
func FormatTag(key, value string) string { return FormatText(key) + "=" + FormatText(value) }

func parseTags(what string, pairs []string, parseSide func(string) string) (map[string]string, error) {
	tags := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, limit.Refuse(fmt.Sprintf("%s %.60q has no value; write it as KEY=VALUE", what, pair))
		}
		key = parseSide(key)
		value = parseSide(value)
		if earlier, repeated := tags[key]; repeated && earlier != value {
			return nil, limit.Refuse(fmt.Sprintf("%s %.60q has two values; give it one", what, key))
		}
		tags[key] = value
	}
	return tags, limit.CheckTags(tags)
}
