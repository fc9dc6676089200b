package sqlite

import (
	"fmt"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/tracking"
)

func TestChildrenThatAnEarlierReleaseWroteAreFoundByAncestor(t *testing.T) {
	path := tempPath(t)
	hub := storagetest.Open(t, File(path), "hub")
	const perRound = checkBatch + 10
	for round := range 2 {
		for i := range perRound {
			in := tracking.Instance{
				ID:        fmt.Sprint(round, "/", i),
				Status:    history.Completed,
				CreatedAt: time.Unix(int64(1+round), 0),
			}
			if i%2 == 1 {
				in.Parent = &history.Parent{Address: history.Address{Incarnation: "root"}}
			}
			change := &tracking.Change{Head: tracking.Head{Instance: in}}
			_, err := hub.Atomic.Apply(t.Context(), storage.Transaction{Instance: in.ID, Change: change})
			must(t, err)
		}
		// This leaves the new rows as an earlier release writes them.
		outsider(t, path, fmt.Sprintf(`DELETE FROM tags WHERE created = %[1]d AND tag <> 0;
			UPDATE instances SET tags = x'' WHERE created = %[1]d`, (1+round)*1e6))

		fresh := storagetest.Open(t, File(path), "hub")
		page, err := fresh.Atomic.Rows(t.Context(), tracking.Query{Ancestor: "root"}, "", 1000)
		must(t, err)
		if want := (1 + round) * perRound / 2; len(page.Rows) != want {
			t.Fatalf("found %d children, want %d", len(page.Rows), want)
		}
	}
}
