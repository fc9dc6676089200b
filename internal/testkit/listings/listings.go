// Package listings lets a test hold a committed file to what it derives from the code.
// "make listings" has the tests write the files instead.
package listings

import (
	"os"
	"slices"
	"strings"
	"testing"
)

var updating = os.Getenv("UPDATE_LISTINGS") != ""

// Page checks that a file holds text.
func Page(t *testing.T, path, text string) {
	t.Helper()
	stored, _ := os.ReadFile(path) // A missing file is out of date.
	if string(stored) == text {
		return
	}
	if !updating {
		t.Errorf("%s is out of date; run 'make listings'", path)
		return
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Error(err)
	}
}

// Promises checks that a file has these lines, sorted. Programs rely on each, so an update never removes one.
func Promises(t *testing.T, path string, lines []string) {
	t.Helper()
	stored, _ := os.ReadFile(path) // A missing file is out of date.
	all := slices.Clone(lines)
	for line := range strings.Lines(string(stored)) {
		line = strings.TrimSpace(line)
		if !slices.Contains(lines, line) {
			const remedy = "bring it back, or if none can tell, delete it from"
			t.Errorf("this is gone, which breaks programs; %s %s:\n%s", remedy, path, line)
			all = append(all, line)
		}
	}
	slices.Sort(all)
	Page(t, path, strings.Join(slices.Compact(all), "\n")+"\n")
}
