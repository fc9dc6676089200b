package pinned

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The code and the two lives of format2-resets.

// Twice calls Life, waits for a Word, calls Life again, and waits for another Word.
const Twice orchestration = "Twice"

// resettingCode has the activity Life return lifeName, so that a result shows when each step has run.
func resettingCode(lifeName string) *task.Registry {
	reg := task.NewRegistry()
	Life.Register(reg, func(context.Context, string) (string, error) { return lifeName, nil })
	Copy.Register(reg, func(_ context.Context, in string) (string, error) { return in, nil })
	Twice.Register(reg, func(ctx *task.Context, _ string) (string, error) {
		var parts []string
		for range 2 {
			ranIn, lifeErr := Life.Call(ctx, "").Await()
			_, idErr := sameID(ctx, "")
			word, wordErr := Word.Wait(ctx).Await()
			if err := errors.Join(lifeErr, idErr, wordErr); err != nil {
				return "", err
			}
			parts = append(parts, ranIn, word)
		}
		return strings.Join(parts, " "), nil
	})
	return reg
}

var resetting = pinned{
	checksum:   "7b79e094c1ad5c93fd026cbd534fce7f69366c7844b3b1f18b5b1522171160bb",
	code:       resettingCode("new"),
	firstLife:  firstLifeOfResets,
	secondLife: secondLifeOfResets,
}

func firstLifeOfResets(t *testing.T, store func(azurite.Hook) taskhub.Storage) life {
	const secondCallOfLife = 2
	l := open(t, store(nil), taskhub.Options{Name: "Pinned", Partitions: 3})
	w, err := l.hub.StartWorker(l.ctx(), resettingCode("old"), nil)
	l.ok(err)
	for _, id := range []string{"gone on", "just reset", "original"} {
		_, err := taskhub.Start(l.ctx(), l.hub, Twice, "", &taskhub.StartOptions{ID: id})
		l.ok(err)
		l.raise(id, "1")
	}
	settle()
	l.raise("just reset", "2")
	l.checkResults(map[string]string{"just reset": "old 1 old 2"})
	l.ok(l.hub.Reset(l.ctx(), "gone on", secondCallOfLife, nil))
	l.ok(l.hub.Restart(l.ctx(), "just reset", &taskhub.RestartOptions{ID: "restarted"}))
	settle()
	l.ok(w.Stop(l.ctx()))
	l.ok(l.hub.Reset(l.ctx(), "just reset", secondCallOfLife, &taskhub.ResetOptions{Reason: "a bad deploy"}))
	l.ok(l.hub.Reset(l.ctx(), "original", secondCallOfLife, &taskhub.ResetOptions{ID: "copy"}))
	return l
}

func secondLifeOfResets(t *testing.T, store taskhub.Storage) {
	time.Sleep(time.Hour)
	l := open(t, store, taskhub.Options{Name: "Pinned", MustExist: true})
	for id, want := range map[string]string{"copy": "original true", "restarted": "just reset false"} {
		origin := l.status(id).Origin
		same(l, "the origin of "+id, fmt.Sprint(origin.InstanceID, " ", origin.Copied), want)
	}

	_, err := l.hub.StartWorker(l.ctx(), resettingCode("new"), nil)
	l.ok(err)
	l.raise("restarted", "1")
	settle()
	for _, id := range []string{"gone on", "original", "copy", "restarted"} {
		l.raise(id, "3")
	}
	l.checkResults(map[string]string{
		"gone on":    "old 1 old 3",
		"just reset": "old 1 new 2",
		"original":   "old 1 old 3",
		"copy":       "old 1 new 3",
		"restarted":  "old 1 new 3",
	})
	l.checkHealthy()
}
