package pinned

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// moveAndCarryOn gives the hubs of a folder their second lives on other stores.
func (p pinned) moveAndCarryOn(t *testing.T, folder string) {
	t.Run("sqlite to postgres", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			p.secondLife(t, p.movedOnOpening(t, restore(t, folder, sqliteFile), onPostgres(pgtest.New(t))))
		})
	})
	if filepath.Base(folder) == "format1" {
		return // TestOldDelayedSignalOnAzure has this hub.
	}
	t.Run("azure to sqlite", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			p.secondLife(t, p.movedOnOpening(t, restore(t, folder, azureFile), newFile(t)))
		})
	})
}

func newFile(t *testing.T) taskhub.Storage {
	return sqlite.File(filepath.Join(t.TempDir(), "moved.db"))
}

func move(t *testing.T, from, to taskhub.Storage, o taskhub.MoveOptions) error {
	o.Hub.Name = "Pinned"
	_, err := taskhub.Move(t.Context(), from, to, &o)
	return err
}

// movedOnOpening returns the target of a move that is made when the second life begins.
func (p pinned) movedOnOpening(t *testing.T, from, to taskhub.Storage) taskhub.Storage {
	var o taskhub.MoveOptions
	if p.keys != "" {
		o.Hub.Codec = codecWithKeys(t, p.keys)
	}
	moveOnce := sync.OnceValue(func() error { return move(t, from, to, o) })
	return storage.NewStore(func(ctx context.Context, spec storage.Spec) (*storage.Hub, error) {
		if err := moveOnce(); err != nil {
			return nil, err
		}
		return storage.Open(ctx, to, spec)
	})
}

// Release 1.0.0 has kept no copy of this hub's delayed signal. A worker of this release makes one when Azure shows the
// signal after a week. From then on the hidden messages can be dropped.
func TestOldDelayedSignalOnAzure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := restore(t, filepath.Join("testdata", "format1"), azureFile), newFile(t)
		time.Sleep(time.Hour)
		err := move(t, from, to, taskhub.MoveOptions{})
		if !errors.Is(err, taskhub.ErrInvalid) || !strings.Contains(err.Error(), ": 1 delayed or locked message") {
			t.Fatalf("the error of the move is %v, want a refusal for the one signal", err)
		}
		l := open(t, from, taskhub.Options{Name: "Pinned", MustExist: true})
		l.checkAsStored()

		time.Sleep(7 * day)
		reg := code(false, func(_ context.Context, key string) (string, error) { return key, nil })
		w, err := l.hub.StartWorker(l.ctx(), reg, nil)
		l.ok(err)
		settle()
		l.ok(w.Stop(l.ctx()))
		l.ok(move(t, from, to, taskhub.MoveOptions{DropHidden: true}))

		l = open(t, to, taskhub.Options{Name: "Pinned", MustExist: true})
		same(l, "the state before the scheduled signal", l.note("large"), large)
		time.Sleep(30 * day)
		_, err = l.hub.StartWorker(l.ctx(), reg, nil)
		l.ok(err)
		l.checkResults(map[string]string{"timer": "rested", "retry": "attempt 2", "scheduled": "s"})
		settle()
		same(l, "the state after the scheduled signal", l.note("large"), large+"!")
	})
}
