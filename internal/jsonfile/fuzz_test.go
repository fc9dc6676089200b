package jsonfile

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/taskhub-go/durable/internal/testkit/corpus"
)

// A file gives valid records on lines that it has, or an error that names one, and the same however it is saved.
func FuzzRecords(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		records, err := Records(strings.NewReader(text), 1<<20)
		if err != nil && !strings.HasPrefix(err.Error(), "line ") && !strings.HasPrefix(err.Error(), "it is ") {
			t.Fatal(err)
		}
		lastLine := 1 + strings.Count(text, "\n") + strings.Count(text, "\r")
		line := 1
		for _, r := range records {
			if !json.Valid(r.JSON) || r.Line < line || r.Line > lastLine {
				t.Fatalf("record %q is on line %d", r.JSON, r.Line)
			}
			line = r.Line
		}
		if err != nil || !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\r\uFEFF") {
			return
		}
		encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
		wide, _ := encoder.String(strings.ReplaceAll(text, "\n", "\r\n"))
		if again, err := Records(strings.NewReader(wide), 4<<20); err != nil || !reflect.DeepEqual(again, records) {
			t.Fatalf("as Windows saves it: %v, %v; want %v", again, err, records)
		}
	}, "{\"id\": 1}\n\n{\"id\": \"é\"}\n", "[\n 1,\n {\"a\": [2]}\n]", "1 2", "[]")
}
