package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// shownPayload is how many characters of a payload a person is shown.
const shownPayload = 2000

// say writes a line for a person to standard error.
func (a *app) say(text string) { fmt.Fprintln(a.stderr, words.PrintableLines(text)) }

func (a *app) sayf(format string, args ...any) { a.say(fmt.Sprintf(format, args...)) }

// sayOutcome says how a command over many instances has ended, as in "Done: 3 instances purged."
func (a *app) sayOutcome(n int, done string, err error) {
	_, interrupted := errors.AsType[*taskhub.Interrupted](err)
	var outcome string
	switch {
	case err == nil:
		outcome = "Done"
	case errors.Is(err, taskhub.ErrInvalid):
		return // The command was refused, so there is nothing to count.
	case errors.Is(err, bulk.ErrIncomplete), errors.Is(err, tracking.ErrCorrupt) && !interrupted:
		outcome = "Incomplete"
	default:
		outcome = "Stopped early"
	}
	a.sayf("%s: %s %s.", outcome, words.Plural(n, "instance"), done)
}

// printResult prints one result to standard output: v under --json, or else the text.
func printResult[T any](a *app, v T, text string) error {
	if a.json {
		return writeJSON(a.stdout, v)
	}
	return a.printText(text)
}

func (a *app) printText(text string) error {
	_, err := fmt.Fprintln(a.stdout, words.PrintableLines(text))
	return err
}

func writeJSON[T any](w io.Writer, v T) error { return newJSONEncoder(w).Encode(v) }

func newJSONEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// shortenPayload returns as much of a payload as a person is shown.
func shortenPayload(whole string) string {
	text := words.Shorten(whole, shownPayload)
	if text != whole {
		text += fmt.Sprintf(" (%d bytes; --json shows all)", len(whole))
	}
	return words.Printable(text)
}

// field is a line of a description.
type field struct{ name, value string }

// formatFields lays out names and values in two columns, and leaves out the empty values.
func formatFields(fields []field) string {
	width := 0
	for _, f := range fields {
		width = max(width, len(f.name))
	}
	indent := strings.Repeat(" ", width+columnGap)
	var lines []string
	for _, f := range fields {
		if f.value == "" {
			continue
		}
		value := strings.TrimRight(f.value, "\n")
		value = strings.ReplaceAll(value, "\n", "\n"+indent)
		lines = append(lines, fmt.Sprintf("%-*s%s", len(indent), f.name, value))
	}
	return strings.Join(lines, "\n")
}
