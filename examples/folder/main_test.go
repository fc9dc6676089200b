package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task/tasktest"
)

func TestBadFileCostsOnlyItself(t *testing.T) {
	kit := tasktest.New(t, registry())
	tasktest.Fake(kit, ListFiles, func(context.Context, string) ([]string, error) {
		return strings.Split("abcdefghijklmnopq", ""), nil
	})
	tasktest.Fake(kit, CountFile, func(_ context.Context, path string) (int, error) {
		time.Sleep(time.Second)
		if path == "c" {
			return 0, errors.New("unreadable")
		}
		return 10, nil
	})
	report, err := tasktest.Run(kit, CountFolder, "any")
	got := fmt.Sprintln(report, err, tasktest.CustomStatus[string](kit), kit.Elapsed())
	if got != `{16 160 ["c": activity CountFile: unreadable]} <nil> 17 of 17 3s`+"\n" {
		t.Error(got)
	}
}

func TestProgram(t *testing.T) {
	folder := t.TempDir()
	files := fstest.MapFS{
		"a.txt":           {Data: []byte("one two\r\nthree")},
		"empty":           {},
		"deep/er/b c.txt": {Data: []byte("four")},
	}
	if err := os.CopyFS(folder, files); err != nil {
		t.Fatal(err)
	}
	program := func(ctx context.Context, out io.Writer) error { return run(ctx, out, folder) }
	exampletest.Prints(t, program, "4 words in 3 files\n")
}
