// Package jsonfile reads JSON as people save it: in UTF-8, or in UTF-16 with a byte-order mark, and with any line
// ending. It never guesses an encoding or replaces a character, and its errors name the line.
package jsonfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// ErrSyntax is matched by the error of text that does not parse.
var ErrSyntax = errors.New("not valid JSON")

// Record is one value of a file.
type Record struct {
	// Line is the line on which the value begins, counted from 1.
	Line int
	JSON json.RawMessage
}

// Value reads a file that holds one value, in at most limit bytes.
func Value(r io.Reader, limit int64) (json.RawMessage, error) {
	text, err := readText(r, limit)
	if err != nil {
		return nil, err
	}
	records, err := topLevelValues(text)
	switch {
	case err != nil:
		return nil, err
	case len(records) == 0:
		return nil, errors.New("it is empty; give one JSON value")
	case len(records) > 1:
		return nil, fmt.Errorf("line %d: a second value begins; give one JSON value", records[1].Line)
	}
	return records[0].JSON, nil
}

// Records reads a file of JSON Lines, or the elements of a file that is one array, in at most limit bytes.
func Records(r io.Reader, limit int64) ([]Record, error) {
	text, err := readText(r, limit)
	if err != nil {
		return nil, err
	}
	records, err := topLevelValues(text)
	if err != nil {
		return nil, err
	}
	isOneArray := len(records) == 1 && records[0].JSON[0] == '['
	if isOneArray {
		return arrayElements(text)
	}
	return records, nil
}

func topLevelValues(text []byte) ([]Record, error) {
	dec := json.NewDecoder(bytes.NewReader(text))
	more := func() bool { return len(bytes.TrimSpace(text[dec.InputOffset():])) > 0 }
	return decodeAll(dec, text, " \t\n", more)
}

func arrayElements(text []byte) ([]Record, error) {
	dec := json.NewDecoder(bytes.NewReader(text))
	if _, err := dec.Token(); err != nil { // This reads the opening bracket.
		return nil, err
	}
	return decodeAll(dec, text, ", \t\n", dec.More)
}

// decodeAll reads values from dec, which decodes text, for as long as more reports one. Separators are the characters
// that can stand between two values.
func decodeAll(dec *json.Decoder, text []byte, separators string, more func() bool) ([]Record, error) {
	var records []Record
	line := 1
	previousStart := 0
	for more() {
		rest := bytes.TrimLeft(text[dec.InputOffset():], separators)
		start := len(text) - len(rest)
		line += bytes.Count(text[previousStart:start], newline)
		previousStart = start

		record := Record{Line: line}
		if err := dec.Decode(&record.JSON); err != nil {
			return nil, syntaxError(findFault(rest, line, err))
		}
		records = append(records, record)
	}
	return records, nil
}

// findFault returns the line to blame for a value that does not parse, and what is wrong there. The value is at the
// start of text, on the given line.
func findFault(text []byte, line int, cause error) (int, error) {
	var value json.RawMessage

	// In JSON Lines the decoder notices a line that is cut short only on a later line, which is not to blame.
	first, rest, _ := bytes.Cut(text, newline)
	next, _, _ := bytes.Cut(bytes.TrimSpace(rest), newline)
	opensObjectWithContent := text[0] == '{' && len(bytes.TrimSpace(first)) > 1
	if opensObjectWithContent && json.Valid(next) {
		return line, cmp.Or(json.Unmarshal(first, &value), cause)
	}

	// A new decoder counts the offset of its error from the start of the value.
	err := json.NewDecoder(bytes.NewReader(text)).Decode(&value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line += bytes.Count(text[:max(syntax.Offset-1, 0)], newline)
	}
	return line, cause
}

// syntaxError words the decoder's error for a person.
func syntaxError(line int, cause error) error {
	var problem string
	switch {
	case errors.Is(cause, io.ErrUnexpectedEOF):
		problem = "the value that begins here never ends; close its quotes and brackets"
	case strings.Contains(cause.Error(), "character 'â'"): // The decoder shows only the first byte of such a mark.
		problem = `it has a curly quote or another typographic mark; use plain " and -`
	default:
		return fmt.Errorf("line %d: %w: %w", line, ErrSyntax, cause)
	}
	return fmt.Errorf("line %d: %w: %s", line, ErrSyntax, problem)
}
