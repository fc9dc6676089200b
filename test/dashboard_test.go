package test

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// browse returns a way to open the pages of a hub's dashboard.
func browse(t testing.TB, hub *taskhub.Hub) func(address string) string {
	srv, err := server.New(hub, &server.Options{Insecure: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = srv.Close() })
	return func(address string) string {
		t.Helper()
		reply := httptest.NewRecorder()
		srv.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/"+address, nil))
		if reply.Code != http.StatusOK {
			t.Fatalf("%s: status %d: %.3000s", address, reply.Code, reply.Body)
		}
		return reply.Body.String()
	}
}

func TestFirstPageCountsWhatEveryWorkerHasDone(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(_ *task.Context, n int) (int, error) {
			if n%4 == 0 {
				return 0, task.ErrorCode("Refused")
			}
			return n, nil
		})
		a, b := w.Serve(), w.Serve()
		w.Until("both hold partitions", func() bool {
			return len(a.PartitionsByOwner()) == 2 && a.PartitionsByOwner()[""] == 0
		})
		for i := range 20 {
			_, err := a.Wait(w.Ctx(), world.Start(a, world.Main, fmt.Sprint("n", i), i).ID(), nil)
			w.OK(err)
		}
		world.Start(a, world.Child, "unknown", 0)
		a.UntilStalled("unknown")
		b.Stop()
		time.Sleep(20 * time.Second)

		open := browse(w, w.Client().Hub)
		w.Mentions(
			open(""),
			"Completed</span> <strong>15<",
			"Failed</span> <strong>5<",
			"1 stalled instance",
			"<strong>20</strong> finished a minute",
			"5 failed",
		)
		time.Sleep(2 * time.Minute)
		w.Mentions(open(""), "<strong>0</strong> finished a minute", "20 in 15 min")
	})
}

func TestOpenTabReadsOnlyASampleOfAnAzureTable(t *testing.T) {
	world.On(t, world.Only(world.Azure), func(w *world.World) {
		w.Account.SetFaults(azurite.Faults{}) // short pages make a smaller sample
		// Entities sort first, and alone would fill the sample.
		const entities, instances = 1100, 1050
		rows := w.RawHub().Tracking
		for i := range entities + instances {
			in := tracking.Instance{
				ID:        fmt.Sprint("@e@", i),
				Name:      "e",
				Status:    history.Running,
				CreatedAt: time.Now().Add(time.Duration(i) * time.Second),
			}
			if i < instances {
				in.ID, in.Name, in.Status = fmt.Sprintf("n%04d", i), fmt.Sprint("Name", i), history.Completed
			}
			_, err := rows.PutRow(w.Ctx(), tracking.Row{Instance: in})
			w.OK(err)
		}
		p := w.Client()
		var mu sync.Mutex
		var filters []string
		hook := azurite.Hook(func(r azurite.Request, do func() error) error {
			mu.Lock()
			if r.Op == "table query" && r.Resource != "taskhubpartitions" {
				filters = append(filters, r.Query.Get("$filter"))
				if top, _ := strconv.Atoi(r.Query.Get("$top")); top < 1 || top > 1000 {
					w.Errorf("%s is read with no bound", r.Resource)
				}
			}
			mu.Unlock()
			return do()
		})
		p.RequestHook.Store(&hook)

		open := browse(w, p.Hub)
		first := open("")
		w.Mentions(
			first,
			"the first 1,000 instances by ID",
			"Newest first among 1,000 instances",
			">n0999</a>",
			`data-refresh="2000"`,
		)
		open("")
		world.Same(w, "reads for two tabs", filters, []string{"", "(PartitionKey ge 'A')", "", "(PartitionKey ge 'A')"})

		next := regexp.MustCompile(`rel="next" href="\./(.*?)"`).FindStringSubmatch(first)[1]
		w.Mentions(open(html.UnescapeString(next)), ">n0949</a>")
		world.Same(w, "reads after paging", len(filters), 4)
		w.Mentions(open("?name=Name1040"), ">n1040</a>", "not refreshed by itself", `data-refresh="0"`)
	})
}

func TestSampleOfHeavyRowsIsSmaller(t *testing.T) {
	world.On(t, world.Only(world.Azure), func(w *world.World) {
		w.Account.SetFaults(azurite.Faults{}) // short pages make a smaller sample
		rows, heavy := w.RawHub().Tracking, history.TextPayload(strings.Repeat("1", 30_000))
		for i := range 150 {
			in := tracking.Instance{
				ID:     fmt.Sprint("n", i),
				Name:   "n",
				Status: history.Completed,
				Input:  heavy,
				Output: heavy,
			}
			_, err := rows.PutRow(w.Ctx(), tracking.Row{Instance: in})
			w.OK(err)
		}
		w.Mentions(browse(w, w.Client().Hub)(""), "the first 13")
	})
}
