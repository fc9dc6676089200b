// Folder counts the words in every file under a folder, eight files at a time.
//
//	go run ./examples/folder docs
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	CountFolder = task.Orchestration[string, Report]("CountFolder")
	ListFiles   = task.Activity[string, []string]("ListFiles")
	CountFile   = task.Activity[string, int]("CountFile")
)

type Report struct {
	Files, Words int
	Problems     []string
}

func countFolder(ctx *task.Context, folder string) (r Report, err error) {
	// The listing is I/O, and may differ the next time, so it is an activity too.
	paths, err := ListFiles.Call(ctx, folder).Await()
	if err != nil {
		return r, err
	}
	count := func(ctx *task.Context, path string) (int, error) { return CountFile.Call(ctx, path).Await() }
	for i, counted := range task.Map(ctx, paths, 8, count) {
		words, err := counted.Await()
		if err != nil {
			r.Problems = append(r.Problems, fmt.Sprintf("%q: %v", paths[i], err))
		} else {
			r.Files++
			r.Words += words
		}
		done := r.Files + len(r.Problems)
		if err := task.SetCustomStatus(ctx, fmt.Sprintf("%d of %d", done, len(paths))); err != nil {
			return r, err
		}
	}
	return r, ctx.Err()
}

func listFiles(_ context.Context, folder string) (paths []string, err error) {
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

func countFile(ctx context.Context, path string) (words int, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	scanner := bufio.NewScanner(f)
	scanner.Split(bufio.ScanWords)
	for scanner.Scan() {
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		words++
	}
	return words, scanner.Err()
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	CountFolder.Register(reg, countFolder)
	ListFiles.Register(reg, listFiles)
	CountFile.Register(reg, countFile)
	return reg
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("name one folder, as in: go run ./examples/folder docs")
	}
	if err := run(context.Background(), os.Stdout, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, folder string) error {
	hub, err := taskhub.Open(ctx, sqlite.File("folder.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, registry(), nil); err != nil {
		return err
	}

	// A worker that takes over may run in another folder.
	folder, err = filepath.Abs(folder)
	if err != nil {
		return err
	}
	count, err := taskhub.Start(ctx, hub, CountFolder, folder, nil)
	if err != nil {
		return err
	}
	report, err := count.Result(ctx)
	if err != nil {
		return err
	}
	for _, problem := range report.Problems {
		fmt.Fprintln(out, "left out", problem)
	}
	fmt.Fprintf(out, "%d words in %d files\n", report.Words, report.Files)
	return nil
}
