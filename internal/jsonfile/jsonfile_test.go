package jsonfile

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func read(text string) string {
	records, err := Records(strings.NewReader(text), 1<<20)
	if err != nil {
		return err.Error()
	}
	var got []string
	for _, r := range records {
		got = append(got, fmt.Sprintf("%d:%s", r.Line, r.JSON))
	}
	return strings.Join(got, " ")
}

func TestRecordsHoweverTheFileIsSaved(t *testing.T) {
	for clean, want := range map[string]string{
		"\"\uFFFD\"\n":                           "1:\"\uFFFD\"",
		"{\"a\":\"é😀\"}\n\n  {\"a\":2}\n":        `1:{"a":"é😀"} 3:{"a":2}`,
		"[\n {\"a\":\"é😀\"},\n\n {\"a\":2}\n]\n": `2:{"a":"é😀"} 4:{"a":2}`,
	} {
		forms := []string{
			clean,
			"\uFEFF" + clean,
			strings.TrimSpace(clean),
			strings.ReplaceAll(clean, "\n", "\r\n"),
			strings.ReplaceAll(clean, "\n", "\r"),
		}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			marked, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
			forms = append(forms, marked)

			unmarked, _ := unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String(clean)
			const refusal = "without a byte-order mark does; save the file as UTF-8"
			if got := read(unmarked); !strings.HasSuffix(got, refusal) {
				t.Errorf("%q: got %s, want a refusal", unmarked, got)
			}
		}
		for _, form := range forms {
			if got := read(form); got != want {
				t.Errorf("%q: got %s, want %s", form, got, want)
			}
		}
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"{}\n\nnonsense\n{}":                "line 3: not valid JSON",
		"{}\n{\"a\":1\n{}\n":                "line 2: not valid JSON",
		"{}\n{\"a\":\n\n{}\n{}\n":           "line 2: not valid JSON",
		"{}\n{\"a\":1":                      "line 2: not valid JSON: the value that begins here never ends",
		"{},\n{}":                           "line 1: not valid JSON",
		"[\n{},\n{\"a\" 1},\n{}\n]":         "line 3: not valid JSON",
		"{\n \"a\": 1,\n \"b\": oops\n}\n":  "line 3: not valid JSON",
		"{}\n{\"a\":\"caf\xe9\"}":           "line 2: the text is not UTF-8",
		"\uFEFF{}\n\"caf\xe9\"":             "line 2: the text is not UTF-8",
		"\xff\xfe1\x002":                    "it is not valid UTF-16",
		"\xfe\xff\x00\"\xd8\x00\x00\"":      "it is not valid UTF-16",
		"\xff\xfe\"\x00\x00\xd8\"\x00":      "it is not valid UTF-16",
		strings.Repeat("{}\n", 1<<19):       "it is larger than the limit of 1 MiB",
		"{}\n" + strings.Repeat("[", 20000): "line 2: not valid JSON",
	} {
		if got := read(text); !strings.HasPrefix(got, want) {
			t.Errorf("%.40q: got %.100s, want %s", text, got, want)
		}
	}
}

func TestValueTakesExactlyOne(t *testing.T) {
	for text, want := range map[string]string{
		"\t[1, 2]\n": "[1, 2] <nil>",
		"7":          "7 <nil>",
		"\n":         "empty",
		"1\n2":       "line 2: a second value",
	} {
		value, err := Value(strings.NewReader(text), 100)
		if got := fmt.Sprint(string(value), " ", err); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}
