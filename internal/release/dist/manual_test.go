package main

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestArchivedManualHoldsWhatItLinksTo(t *testing.T) {
	t.Chdir("../../..")
	files, err := readManual()
	if err != nil {
		t.Fatal(err)
	}
	codeBlock := regexp.MustCompile("(?s)```.*?```")
	relativeLink := regexp.MustCompile(`\]\(([\w./-]+)[#)]`)
	links := 0
	for _, page := range files {
		if path.Ext(page.path) != ".md" {
			continue
		}
		prose := codeBlock.ReplaceAll(page.data, nil)
		for _, match := range relativeLink.FindAllSubmatch(prose, -1) {
			links++
			target := path.Join(path.Dir(page.path), string(match[1]))
			isTarget := func(f file) bool { return f.path == target || strings.HasPrefix(f.path, target+"/") }
			if !slices.ContainsFunc(files, isTarget) {
				t.Errorf("%s links to %s, which an archive lacks", page.path, target)
			}
		}
	}
	if links < 100 {
		t.Errorf("only %d links were found", links)
	}
}
