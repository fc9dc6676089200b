package jsonfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var newline = []byte("\n")

// readText returns the content of r as valid UTF-8, with Unix line ends and no byte-order mark.
func readText(r io.Reader, limit int64) ([]byte, error) {
	data, err := readAtMost(r, limit)
	if err != nil {
		return nil, err
	}
	// Anything but marked UTF-16 passes through as it is. A UTF-8 decoder would replace invalid bytes, and so hide them
	// from checkUTF8.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	if err := checkUTF16(data, text); err != nil {
		return nil, fmt.Errorf("it is not valid UTF-16: %w; save it as UTF-8", err)
	}
	// A raw CR is never part of a JSON string, so this changes no value.
	text = bytes.ReplaceAll(text, []byte("\r\n"), newline)
	text = bytes.ReplaceAll(text, []byte("\r"), newline)
	if err := checkUTF8(text); err != nil {
		return nil, err
	}
	return text, nil
}

func readAtMost(r io.Reader, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	// A file that tells its size is refused without being read.
	if f, ok := r.(fs.File); ok {
		if info, err := f.Stat(); err == nil && info.Size() > limit {
			return nil, tooLarge
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, tooLarge
	}
	return data, nil
}

// checkUTF16 refuses data that is marked as UTF-16 and is broken. The decoder reports no error for such data, and puts
// U+FFFD in the text. A file may also hold that character itself, but then its text encodes to the same data again.
func checkUTF16(data, text []byte) error {
	var order unicode.Endianness
	switch {
	case bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		order = unicode.LittleEndian
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		order = unicode.BigEndian
	default:
		return nil
	}
	if len(data)%2 != 0 {
		return errors.New("it ends in the middle of a character")
	}
	if !bytes.Contains(text, []byte("\uFFFD")) {
		return nil
	}
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(text)
	if err != nil {
		return err
	}
	if !bytes.Equal(encoded, data) {
		return errors.New("it has half of a surrogate pair")
	}
	return nil
}

// checkUTF8 also refuses zero bytes. JSON never has one, and UTF-16 without a mark has many, which are valid UTF-8.
func checkUTF8(text []byte) error {
	const remedy = "save the file as UTF-8"
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if bytes.IndexByte(line, 0) >= 0 {
			const problem = "the text has a zero byte, as UTF-16 without a byte-order mark does"
			return fmt.Errorf("line %d: %s; %s", number, problem, remedy)
		}
		if !utf8.Valid(line) {
			return fmt.Errorf("line %d: the text is not UTF-8 or UTF-16; %s", number, remedy)
		}
	}
	return nil
}
