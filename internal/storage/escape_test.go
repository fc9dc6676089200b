package storage

import (
	"encoding/json"
	"os"
	"testing"
)

func TestEscapeIDAgreesWithTheOriginal(t *testing.T) {
	var file struct {
		Cases []struct{ Raw, Escaped string }
	}
	data, err := os.ReadFile("testdata/escaping.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &file); err != nil || len(file.Cases) == 0 {
		t.Fatal("cannot read the cases:", err)
	}
	for _, c := range file.Cases {
		if got := EscapeID(c.Raw); got != c.Escaped {
			t.Errorf("EscapeID(%q) = %q, want %q", c.Raw, got, c.Escaped)
		}
		if got, ok := UnescapeID(c.Escaped); got != c.Raw || !ok {
			t.Errorf("UnescapeID(%q) = %q, %v; want %q", c.Escaped, got, ok, c.Raw)
		}
	}
	for key, want := range map[string]string{"^4": "4", "a^xb": "axb", "^": ""} {
		if got, ok := UnescapeID(key); got != want || ok != (want != "") {
			t.Errorf("UnescapeID(%q) = %q, %v; want %q", key, got, ok, want)
		}
	}
}
