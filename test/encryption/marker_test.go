package encryption

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	everything = task.Orchestration[string, string]("Everything")
	holder     = task.Orchestration[string, string]("Holder")
	failing    = task.Orchestration[string, string]("Failing")
	misread    = task.Orchestration[string, string]("Misread")
	viaTx      = task.Orchestration[string, string]("ViaTx")
	nightly    = task.Orchestration[string, string]("Nightly")

	answer   = task.Activity[string, string]("Answer")
	report   = task.Activity[string, string]("Report")
	explode  = task.Activity[string, string]("Explode")
	unserved = task.Activity[string, string]("Unserved")
	fussy    = task.Activity[map[string]int, string]("Fussy")
	debit    = task.Activity[string, string]("Debit")

	note   = task.Event[string]("Note")
	ask    = task.Request[string, string]("Ask")
	tokens = task.Stream[string]("Tokens")
	reject = task.Operation[string, string, int]("Reject")

	closed = task.Limit("Closed")
)

// large returns a marked text that needs a blob on every store, even when it is compressed.
func large(kind string) string {
	noise := rand.New(rand.NewPCG(1, 1))
	var text strings.Builder
	text.WriteString(marker(kind))
	for text.Len() < 120<<10 {
		fmt.Fprintf(&text, " %x", noise.Uint64())
	}
	return text.String()
}

func registerActivities(reg *task.Registry) {
	answer.Register(reg, func(_ context.Context, in string) (string, error) {
		return strings.Replace(in, "_argument", "_result", 1), nil
	})
	report.Register(reg, func(ctx context.Context, _ string) (string, error) {
		err := errors.Join(task.Progress(ctx, marker("progress")), tokens.Write(ctx, marker("written")))
		time.Sleep(2 * time.Second)
		return "", errors.Join(err, errors.New(marker("error")))
	})
	explode.Register(reg, func(context.Context, string) (string, error) { panic(marker("panic")) })
	// Fussy knows no field of its input, so the stall of its caller quotes one.
	type other struct{ Known int }
	task.Activity[other, string](fussy).Register(reg, func(context.Context, other) (string, error) { return "", nil })
	reject.Register(reg, world.Journal, func(*task.EntityContext, *string, string) (int, error) {
		return 0, errors.New(marker("letterreason"))
	})
}

func runEverything(ctx *task.Context, _ string) (string, error) {
	_, smallErr := answer.Call(ctx, marker("argument")).Await()
	_, largeErr := answer.Call(ctx, large("argumentblob")).Await()
	_, _ = report.Call(ctx, "").Await()
	_, _ = explode.Call(ctx, "").Await()
	request, askErr := ask.Wait(ctx).Await()
	err := errors.Join(smallErr, largeErr, askErr,
		task.SetCustomStatus(ctx, marker("status")),
		tokens.Send(ctx, marker("page")+strings.Repeat(".", 9<<10)),
		tokens.Send(ctx, marker("item")),
		request.Reply(marker("reply"), nil))
	return marker("output"), err
}

// runHolder stays live. It keeps an entity locked, and leaves activities in a queue and under a limit.
func runHolder(ctx *task.Context, _ string) (string, error) {
	unserved.Call(ctx, marker("queued"), task.Queue("nobody"))
	unserved.Call(ctx, large("queuedblob"), task.Queue("nobody"))
	answer.Call(ctx, marker("limited"), closed.Key("k"))
	err := world.Append.Signal(ctx, world.Journal.Key("later"), marker("delayed"), task.At(ctx.Now().Add(time.Hour)))
	_, lockErr := task.Lock(ctx, world.Journal.Key("locked"))
	if err := errors.Join(err, lockErr); err != nil {
		return "", err
	}
	return task.Event[string]("Never").Wait(ctx).Await()
}

func registerWorkload(reg *task.Registry) {
	world.RegisterEntities(reg)
	registerActivities(reg)
	everything.Register(reg, runEverything)
	holder.Register(reg, runHolder)
	failing.Register(reg, func(ctx *task.Context, in string) (string, error) {
		_, _ = answer.Call(ctx, in).Await()
		_, _ = explode.Call(ctx, in).Await()
		return "", &task.Failure{Type: "Bad", Message: marker("failure"), Properties: `"` + marker("properties") + `"`}
	})
	misread.Register(reg, func(ctx *task.Context, in string) (string, error) {
		return fussy.Call(ctx, map[string]int{in: 1}).Await()
	})
	nightly.Register(reg, func(*task.Context, string) (string, error) { return "", nil })
	nightly.Schedule(reg, "declared", task.Schedule{Every: 1000 * time.Hour}, marker("declared"))
}

// kindsOfWorkload lists what runWorkload leaves in a store.
var kindsOfWorkload = strings.Fields(`argument argumentblob cancel declared delayed error event failure input
	inputblob item letter letterreason limited orstart output page panic progress properties queued queuedblob reply
	request result resultblob rewind scheduled stalled state status suspend terminate waiting waitingblob written`)

// runWorkload supplies every kind of value, and checks that each comes back as it was.
func runWorkload(w *world.World, p *world.Process) {
	run := world.Start(p, everything, "everything", marker("input"))
	reply, err := taskhub.Ask(w.Ctx(), p.Hub, "everything", ask, marker("request"), nil)
	w.OK(err)
	world.Same(w, "reply", reply, marker("reply"))
	world.Same(w, "output", world.Result(w, run), marker("output"))
	world.Same(w, "custom status", p.StatusOf("everything").CustomStatus.Text(), `"`+marker("status")+`"`)
	var items string
	for item, err := range taskhub.Read(w.Ctx(), p.Hub, "everything", tokens, nil) {
		w.OK(err)
		items += item.Value
	}
	w.Mentions(items, marker("written"), marker("page"), marker("item"))

	useEntities(w, p)
	useControls(w, p)
	hourly := task.Schedule{Every: 1000 * time.Hour}
	w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, "made", nightly, hourly, marker("scheduled"), nil))
	world.Start(p, misread, "misread", marker("stalled"))
	w.Mentions(p.UntilStalled("misread"), marker("stalled"))
}

func useEntities(w *world.World, p *world.Process) {
	locked := world.Journal.Key("locked")
	world.Signal(p, world.Append, locked, marker("state"))
	onlyLocked := tracking.Query{IDPrefix: string(locked)}
	w.Until("the entity has state", func() bool { return len(p.Statuses(onlyLocked)) > 0 })
	world.Start(p, holder, "holder", large("inputblob"))
	w.Until("the entity is locked", func() bool { return p.StatusOf(string(locked)).LockedBy == "holder" })
	world.Signal(p, world.Append, locked, marker("waiting"))
	const waiting = 12 // Together these make a State that needs a blob.
	for range waiting {
		world.Signal(p, world.Append, locked, marker("waitingblob")+strings.Repeat(".", 9<<10))
	}
	w.Until("the operations wait", func() bool { return p.StatusOf(string(locked)).Backlog == 1+waiting })
	world.Same(w, "state", world.State(p, locked), marker("state"))

	world.Signal(p, reject, world.Journal.Key("rejecting"), marker("letter"))
	w.Until("there is a dead letter", func() bool { return len(p.AllDeadLetters()) == 1 })
	letter := p.AllDeadLetters()[0]
	w.Mentions(letter.Reason+string(letter.Body), marker("letterreason"), marker("letter"))
}

func useControls(w *world.World, p *world.Process) {
	_, err := taskhub.RaiseOrStart(w.Ctx(), p.Hub, holder, marker("orstart"), note, marker("event"),
		&taskhub.StartOptions{ID: "holder"})
	w.OK(err)
	w.OK(p.Suspend(w.Ctx(), "holder", marker("suspend"), nil))
	w.OK(p.Cancel(w.Ctx(), "holder", marker("cancel"), nil))
	p.UntilStatus("holder", history.Suspended)

	world.Start(p, everything, "terminated", "")
	w.OK(p.Terminate(w.Ctx(), "terminated", marker("terminate"), nil))
	p.UntilStatus("terminated", history.Terminated)

	failure := world.Failure(w, world.Start(p, failing, "failing", ""))
	w.Mentions(failure.Message, marker("failure"))
	_ = world.Failure(w, world.Start(p, failing, "rewound", ""))
	w.OK(p.Rewind(w.Ctx(), "rewound", marker("rewind"), nil))
	w.Until("it has failed again", func() bool { return len(p.Events("rewound", history.ExecutionRewound)) > 0 })
}

// searchedStore is a store whose bytes can be read.
type searchedStore struct {
	backEnd world.BackEnd
	// prepare may replace the world's store. It returns what reads the bytes, and any more work for that store.
	prepare    func(*world.World) (read func() []byte, more func(*world.Process))
	extraKinds []string
}

func prepareFile(w *world.World) (read func() []byte, more func(*world.Process)) {
	path := filepath.Join(w.TempDir(), "searched.db")
	w.Store = sqlite.File(path)
	return func() []byte { return append(bytesOfFiles(w, path), bytesOfTracking(w)...) }, nil
}

// bytesOfTracking returns what a custom tracking store has been given, if the hub has one.
func bytesOfTracking(w *world.World) (all []byte) {
	if w.Tracking == nil {
		return nil
	}
	for _, prefix := range []string{"", "@", "@@"} {
		page, err := w.Tracking.Rows(w.Ctx(), tracking.Query{IDPrefix: prefix}, "", 100)
		w.OK(err)
		for _, row := range page.Rows {
			record, err := w.Tracking.Load(w.Ctx(), row.Instance.ID)
			w.OK(err)
			rowText, rowErr := json.Marshal(row)
			recordText, recordErr := json.Marshal(record)
			w.OK(errors.Join(rowErr, recordErr))
			all = slices.Concat(all, rowText, recordText)
		}
	}
	return all
}

func preparePostgreSQL(w *world.World) (read func() []byte, more func(*world.Process)) {
	pool := pgtest.New(w.T).FakeClockPool(nil)
	w.Store = postgres.Pool(pool, postgres.WithoutNotifications())
	postgres.Register(w.Registry, debit, func(context.Context, pgx.Tx, string) (string, error) {
		return marker("kept"), nil
	})
	viaTx.Register(w.Registry, func(ctx *task.Context, in string) (string, error) {
		if _, err := debit.Call(ctx, in).Await(); err != nil {
			return "", err
		}
		return task.Event[string]("Never").Wait(ctx).Await()
	})
	return func() []byte { return bytesOfTables(w, pool) }, func(p *world.Process) { useTransactions(p, pool) }
}

func useTransactions(p *world.Process, pool *pgxpool.Pool) {
	w := p.World
	w.OK(pgx.BeginFunc(w.Ctx(), pool, func(tx pgx.Tx) error {
		_, err := taskhub.Start(w.Ctx(), p.Hub, viaTx, large("txinput"),
			&taskhub.StartOptions{ID: "tx", Tx: postgres.Tx(tx)})
		return errors.Join(err,
			taskhub.Raise(w.Ctx(), p.Hub, "tx", note, marker("txevent"), &taskhub.RaiseOptions{Tx: postgres.Tx(tx)}))
	}))
	p.UntilWaits("tx", "event Never")
	var kept int
	w.OK(pool.QueryRow(w.Ctx(), "SELECT count(*) FROM taskhub_taskhub.results").Scan(&kept))
	world.Same(w, "kept results", kept, 1)
}

func prepareAzure(w *world.World) (read func() []byte, more func(*world.Process)) {
	w.UseLongLeases()
	return w.Account.Dump, nil
}

func TestNoValueOfUsersIsStoredInClear(t *testing.T) {
	stores := []searchedStore{
		{backEnd: world.SQLite, prepare: prepareFile},
		{backEnd: world.Custom, prepare: prepareFile},
		{backEnd: world.PostgreSQL, prepare: preparePostgreSQL, extraKinds: []string{"kept", "txevent", "txinput"}},
		{backEnd: world.Azure, prepare: prepareAzure},
	}
	for _, s := range stores {
		t.Run("with a key", func(t *testing.T) {
			world.On(t, world.Only(s.backEnd), func(w *world.World) {
				world.Same(w, "kinds in clear", s.kindsInClear(w, keys("a")), nil)
			})
		})
		t.Run("without", func(t *testing.T) {
			world.On(t, world.Only(s.backEnd), func(w *world.World) {
				all := slices.Sorted(slices.Values(slices.Concat(kindsOfWorkload, s.extraKinds)))
				world.Same(w, "kinds in clear", s.kindsInClear(w, nil), all)
			})
		})
	}
}

// kindsInClear runs the workload, and searches the store.
func (s searchedStore) kindsInClear(w *world.World, codec taskhub.Codec) []string {
	read, more := s.prepare(w)
	registerWorkload(w.Registry)
	p := open(w, codec).Work()
	runWorkload(w, p)
	if more != nil {
		more(p)
	}
	p.Stop()
	found := map[string]bool{}
	search(read(), found)
	return slices.Sorted(maps.Keys(found))
}
