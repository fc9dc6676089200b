// Package jsonfile reads JSON as people save it: in UTF-8 or UTF-16, with or
// without a byte-order mark, and with any line ending. Its errors name the line.
package jsonfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// ErrSyntax is matched by the error of text that does not parse.
var ErrSyntax = errors.New("not valid JSON")

// Record is one value of a file.
type Record struct {
	Line int
	JSON json.RawMessage
}

// Value reads a file that holds one value, in at most limit bytes.
func Value(r io.Reader, limit int64) (json.RawMessage, error) {
	text, err := readText(r, limit)
	if err != nil {
		return nil, err
	}
	records, err := split(text)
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

// Records reads a file of JSON Lines, or the elements of a file that is one array.
func Records(r io.Reader, limit int64) ([]Record, error) {
	text, err := readText(r, limit)
	if err != nil {
		return nil, err
	}
	records, err := split(text)
	if err != nil || len(records) != 1 || records[0].JSON[0] != '[' {
		return records, err
	}
	dec := json.NewDecoder(bytes.NewReader(text))
	if _, err := dec.Token(); err != nil {
		return nil, err
	}
	return decodeAll(dec, text, ", \t\n", dec.More)
}

// split returns the values at the top level of text.
func split(text []byte) ([]Record, error) {
	dec := json.NewDecoder(bytes.NewReader(text))
	return decodeAll(dec, text, " \t\n", func() bool { return len(bytes.TrimSpace(text[dec.InputOffset():])) > 0 })
}

// decodeAll reads the values of text that are left in dec. Gap holds the characters between them.
func decodeAll(dec *json.Decoder, text []byte, gap string, more func() bool) ([]Record, error) {
	var records []Record
	line, counted := 1, 0
	for more() {
		start := len(text) - len(bytes.TrimLeft(text[dec.InputOffset():], gap))
		line, counted = line+bytes.Count(text[counted:start], newline), start
		record := Record{Line: line}
		if err := dec.Decode(&record.JSON); err != nil {
			return nil, locate(text[start:], line, err)
		}
		records = append(records, record)
	}
	return records, nil
}

var newline = []byte("\n")

// locate names the line at fault in a value that begins text, on the given line.
func locate(text []byte, line int, cause error) error {
	first, rest, _ := bytes.Cut(text, newline)
	next, _, _ := bytes.Cut(bytes.TrimSpace(rest), newline)
	var raw json.RawMessage
	// In JSON Lines a line that is cut short shows only on a later one, which is not to blame.
	if cutShort := len(bytes.TrimSpace(first)) > 1 && text[0] == '{' && json.Valid(next); cutShort {
		if err := json.Unmarshal(first, &raw); err != nil {
			cause = err
		}
	} else if syntax, ok := errors.AsType[*json.SyntaxError](json.NewDecoder(bytes.NewReader(text)).Decode(&raw)); ok {
		line += bytes.Count(text[:max(syntax.Offset-1, 0)], newline)
	}
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		return fmt.Errorf("line %d: %w: the value that begins here never ends; close its quotes and brackets", line, ErrSyntax)
	}
	if strings.Contains(cause.Error(), "character 'â'") { // the first byte of a typographic mark
		return fmt.Errorf(`line %d: %w: it has a curly quote or another typographic mark; use plain " and -`, line, ErrSyntax)
	}
	return fmt.Errorf("line %d: %w: %w", line, ErrSyntax, cause)
}

// readText returns the content of r as UTF-8 with Unix line ends.
func readText(r io.Reader, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	if f, ok := r.(fs.File); ok {
		if info, err := f.Stat(); err == nil && info.Size() > limit {
			return nil, tooLarge
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	} else if int64(len(data)) > limit {
		return nil, tooLarge
	}
	// JSON begins with an ASCII character, so a zero byte shows UTF-16 and its byte order.
	switch {
	case len(data) < 2:
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}) || data[1] == 0:
		data, err = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}) || data[0] == 0:
		data, err = fromUTF16(data, binary.BigEndian)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not valid UTF-16: %w; save it as UTF-8", err)
	}
	// A raw CR is never part of a JSON string.
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), newline), []byte("\r"), newline)
	line := 1
	for text := range bytes.Lines(data) {
		if !utf8.Valid(text) {
			return nil, fmt.Errorf("line %d: the text is not UTF-8 or UTF-16; save the file as UTF-8", line)
		}
		line++
	}
	return data, nil
}

// fromUTF16 fails on text that the usual decoders would mend with U+FFFD.
func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	if len(data)%2 != 0 {
		return nil, errors.New("it ends in the middle of a character")
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	runes := utf16.Decode(units)
	if !slices.Equal(utf16.Encode(runes), units) {
		return nil, errors.New("it has half of a surrogate pair")
	}
	return []byte(string(runes)), nil
}
