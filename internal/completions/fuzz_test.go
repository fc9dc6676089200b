package completions_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/completions"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// Whatever a bookmark holds, a listing gives the instances from some point to the end, in order.
func FuzzBookmarks(f *testing.F) {
	const prefix = "finished_"
	all := []string{"a", "b", "c"}
	lister := listerOfCompleted(f, all)
	first, err := lister.List(f.Context(), completions.Query{Statuses: finished, Size: 1})
	if err != nil {
		f.Fatal(err)
	}
	sound, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(first.Bookmark, prefix))
	if err != nil {
		f.Fatal(err)
	}
	// Each hub has a random series, and a bookmark of another series counts for nothing.
	series, rest, _ := strings.Cut(string(sound), ",")
	corpus.Fuzz(f, func(t *testing.T, text string) {
		inSeries := prefix + base64.RawURLEncoding.EncodeToString([]byte(series+","+text))
		for _, bookmark := range []string{text, inSeries} {
			page, err := lister.List(t.Context(), completions.Query{Statuses: finished, Bookmark: bookmark, Size: 9})
			if err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(page.IDs, all[max(len(all)-len(page.IDs), 0):]) {
				t.Fatalf("the page has %q", page.IDs)
			}
			if bookmark == first.Bookmark && len(page.IDs) != len(all)-1 {
				t.Fatalf("the page after the first instance has %q", page.IDs)
			}
		}
	}, rest, `"p":-1,"i":"b"}`, first.Bookmark)
}

// listerOfCompleted returns the lister of a hub in which instances have completed, one after the other.
func listerOfCompleted(f *testing.F, ids []string) *completions.Lister {
	ok := func(err error) {
		if err != nil {
			f.Fatal(err)
		}
	}
	const Nothing = task.Orchestration[int, int]("Nothing")
	reg := task.NewRegistry()
	Nothing.Register(reg, func(*task.Context, int) (int, error) { return 0, nil })
	hub, err := taskhub.Open(f.Context(), sqlite.File(f.TempDir()+"/hub.db"), nil)
	ok(err)
	f.Cleanup(func() { ok(hub.Close()) })
	worker, err := hub.StartWorker(f.Context(), reg, nil)
	ok(err)
	for _, id := range ids {
		run, err := taskhub.Start(f.Context(), hub, Nothing, 0, &taskhub.StartOptions{ID: id})
		ok(err)
		_, err = run.Result(f.Context())
		ok(err)
	}
	ok(worker.Stop(f.Context()))
	return completions.NewLister((*inside.Of(hub)).Hub)
}
