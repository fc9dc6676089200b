package sqlite

import (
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
func TestEveryPlanFindsWhatMatches(t *testing.T) {
	t.Parallel()
	path, ctx, epoch := tempPath(t), t.Context(), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	store := storagetest.Open(t, File(path), "hub").Atomic
	all, removals := make([]tracking.Instance, 2*few+500), make([]storage.Removal, 2*few+500)
	var writes errgroup.Group
	for i := range all {
		all[i] = tracking.Instance{
			ID: fmt.Sprintf("%s%04d", []string{"o", "@e@"}[i%100/99], i), Name: []string{"Common", "Rare"}[i%500/499],
			Status: []history.Status{history.Completed, history.Failed, history.Running}[i%2+i%50/49], CreatedAt: epoch.Add(time.Duration(i/3) * time.Second),
			Stalled: []string{"", "stuck"}[i%250/249], Tags: map[string]string{"half": fmt.Sprint(i / (len(all) / 2)), "own": fmt.Sprint(i)},
		}
		writes.Go(func() (err error) {
			var applied storage.Applied
			earlier := tracking.Instance{ID: all[i].ID, Status: history.Pending, CreatedAt: epoch, Tags: map[string]string{"own": "earlier"}}
			for _, in := range []tracking.Instance{earlier, all[i]}[min(i%20, 1):] {
				if err == nil {
					applied, err = store.Apply(ctx, storage.Transaction{Instance: in.ID, Change: &tracking.Change{Head: tracking.Head{Revision: applied.Revision, Instance: in}}})
				}
			}
			removals[i] = storage.Removal{Instance: all[i].ID, Revision: applied.Revision}
			return err
		})
	}
	must(t, writes.Wait())

	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		q := tracking.Query{
			IDPrefix: pick(random, "", "o", "o", "o8", "@"), Name: pick(random, "", "", "Common", "Rare"), Stalled: pick(random, false, false, false, false, true),
			Statuses: pick(random, nil, nil, []history.Status{history.Failed, history.Running}, []history.Status{history.Completed, history.Running}),
			Tags:     pick(random, nil, nil, map[string]string{"half": "1"}, map[string]string{"half": "0", "own": "20"}),
			Since:    pick(random, time.Time{}, all[few].CreatedAt), Until: pick(random, time.Time{}, time.Time{}, all[2*few].CreatedAt),
		}
		var want, got []string
		for _, in := range all {
			if q.Matches(in) {
				want = append(want, in.ID)
			}
		}
		for token, more := "", true; more; more = token != "" {
			page, err := store.Rows(ctx, q, token, 700)
			must(t, err)
			for _, row := range page.Rows {
				got = append(got, row.Instance.ID)
			}
			token = page.Next
		}
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%+v: %d rows, want %d", q, len(got), len(want))
		}
	}

	want := storage.Census{ByStatus: map[history.Status]int{}}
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
	census, err := store.Census(ctx)
	must(t, err)
	if !reflect.DeepEqual(census, want) {
		t.Errorf("the census is %v, want %v", census, want)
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
