package sqlite

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/tracking"
)

// The hub is large enough that some indexes count as short and others do not.
const sampleSize = 2*shortIndex + 500

var sampleEpoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// sampleInstance returns the ith instance of a hub in which each column has common values and rare ones.
func sampleInstance(i int) tracking.Instance {
	oneIn := func(n int) bool { return i%n == n-1 }
	in := tracking.Instance{
		ID:        fmt.Sprintf("o%04d", i),
		Name:      "Common",
		Status:    history.Completed,
		CreatedAt: sampleEpoch.Add(time.Duration(i/3) * time.Second),
		Tags:      map[string]string{"half": fmt.Sprint(i / (sampleSize / 2)), "own": fmt.Sprint(i)},
	}
	if oneIn(2) {
		in.Status = history.Failed
	}
	if oneIn(50) {
		in.Status = history.Running
	}
	if oneIn(100) {
		in.ID = fmt.Sprintf("@e@%04d", i)
	}
	if oneIn(250) {
		in.Stalled = "stuck"
	}
	if oneIn(500) {
		in.Name = "Rare"
	}
	return in
}

// commitInTurn commits each state of an instance over the one before, and returns the last revision.
func commitInTurn(ctx context.Context, store storage.Atomic, states []tracking.Instance) (tracking.Revision, error) {
	var revision tracking.Revision
	for _, in := range states {
		change := &tracking.Change{Head: tracking.Head{Revision: revision, Instance: in}}
		applied, err := store.Apply(ctx, storage.Transaction{Instance: in.ID, Change: change})
		if err != nil {
			return "", err
		}
		revision = applied.Revision
	}
	return revision, nil
}

func randomQuery(random *rand.Rand) tracking.Query {
	failedOrRunning := []history.Status{history.Failed, history.Running}
	completedOrRunning := []history.Status{history.Completed, history.Running}
	return tracking.Query{
		IDPrefix: pick(random, "", "o", "o", "o8", "@"),
		Name:     pick(random, "", "", "Common", "Rare"),
		Stalled:  pick(random, false, false, false, false, true),
		Statuses: pick(random, nil, nil, failedOrRunning, completedOrRunning),
		Tags:     pick(random, nil, nil, map[string]string{"half": "1"}, map[string]string{"half": "0", "own": "20"}),
		Since:    pick(random, time.Time{}, sampleInstance(shortIndex).CreatedAt),
		Until:    pick(random, time.Time{}, time.Time{}, sampleInstance(2*shortIndex).CreatedAt),
	}
}

// listIDs returns the sorted IDs on all the pages of a query.
func listIDs(t *testing.T, store storage.Atomic, q tracking.Query) []string {
	t.Helper()
	var ids []string
	token := ""
	for {
		page, err := store.Rows(t.Context(), q, token, 700)
		must(t, err)
		for _, row := range page.Rows {
			ids = append(ids, row.Instance.ID)
		}
		if page.Next == "" {
			slices.Sort(ids)
			return ids
		}
		token = page.Next
	}
}

func TestEveryPlanFindsWhatMatches(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	path := tempPath(t)
	store := storagetest.Open(t, File(path), "hub").Atomic
	all := make([]tracking.Instance, sampleSize)
	removals := make([]storage.Removal, sampleSize)
	var writes errgroup.Group
	for i := range all {
		all[i] = sampleInstance(i)
		var states []tracking.Instance
		if i%20 == 0 {
			// An earlier state must leave nothing in the indexes.
			states = append(states, tracking.Instance{
				ID:        all[i].ID,
				Status:    history.Pending,
				CreatedAt: sampleEpoch,
				Tags:      map[string]string{"own": "earlier"},
			})
		}
		states = append(states, all[i])
		writes.Go(func() error {
			revision, err := commitInTurn(ctx, store, states)
			removals[i] = storage.Removal{Instance: all[i].ID, Revision: revision}
			return err
		})
	}
	must(t, writes.Wait())

	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		q := randomQuery(random)
		var want []string
		for _, in := range all {
			if q.Matches(in) {
				want = append(want, in.ID)
			}
		}
		slices.Sort(want)
		if got := listIDs(t, store, q); !slices.Equal(got, want) {
			t.Errorf("%+v: %d rows, want %d", q, len(got), len(want))
		}
	}

	want := storage.StatusCounts{ByStatus: map[history.Status]int{}}
	for _, status := range limit.Statuses {
		want.ByStatus[status] = 0
	}
	for _, in := range all {
		if (tracking.Query{}).Matches(in) {
			want.ByStatus[in.Status]++
		}
		if in.Stalled != "" {
			want.Stalled++
		}
	}
	counts, err := store.CountByStatus(ctx)
	must(t, err)
	if !reflect.DeepEqual(counts, want) {
		t.Errorf("the counts are %v, want %v", counts, want)
	}

	_, err = store.Purge(ctx, removals)
	must(t, err)
	c, err := connect(ctx, path)
	must(t, err)
	left, err := c.query("SELECT (SELECT count(*) FROM tags) + (SELECT count(*) FROM instances)").number()
	must(t, c.close())
	if err != nil || left != 0 {
		t.Errorf("%d rows are left after a purge of all: %v", left, err)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
