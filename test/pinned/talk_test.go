package pinned

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The code and the two lives of format2-talk.

const (
	Speaker orchestration = "Speaker"

	Repeat = task.Request[string, string]("Repeat")
	Speak  = task.Activity[string, string]("Speak")
	Spoken = task.Stream[string]("Spoken")
)

// longWord fills a page of a stream.
var longWord = strings.Repeat("é", 5000)

// talkingCode has its activity hang if isFirstLife is set.
func talkingCode(isFirstLife bool) *task.Registry {
	reg := task.NewRegistry()
	Speak.Register(reg, func(ctx context.Context, in string) (string, error) {
		last, _ := task.LastProgress[string](ctx)
		err := errors.Join(Spoken.Write(ctx, longWord), Spoken.Write(ctx, in), task.Progress(ctx, "halfway"))
		if isFirstLife {
			<-ctx.Done()
			return "", ctx.Err()
		}
		return in + " from " + last, err
	})
	Speaker.Register(reg, func(ctx *task.Context, _ string) (string, error) {
		first, err := Repeat.Wait(ctx).Await()
		if err != nil {
			return "", err
		}
		err1 := errors.Join(Spoken.Send(ctx, "hello"), first.Reply(first.Input, nil))
		second, err := Repeat.Wait(ctx).Await()
		if err != nil {
			return "", err
		}
		spoken, err2 := Speak.Call(ctx, second.Input, task.Heartbeat(time.Hour)).Await()
		return spoken, errors.Join(err1, second.Reply(spoken, err2))
	})
	Waiter.Register(reg, func(ctx *task.Context, _ string) (string, error) {
		word, err := Word.Wait(ctx).Await()
		if err != nil {
			return "", err
		}
		return word, ctx.Sleep(30 * time.Minute)
	})
	return reg
}

var talking = pinned{
	checksum:   "97b65382d16b2e31bc0345a765334fcb5c1bcd71a7a78828498d10b4247d32cb",
	code:       talkingCode(false),
	firstLife:  firstLifeOfTalk,
	secondLife: secondLifeOfTalk,
}

func (l life) ask(ctx context.Context, text string) (string, error) {
	return taskhub.Ask(ctx, l.hub, "speaker", Repeat, text, &taskhub.AskOptions{Key: text})
}

func (l life) raiseOrStart(word string) {
	_, err := taskhub.RaiseOrStart(l.ctx(), l.hub, Waiter, "", Word, word, &taskhub.StartOptions{ID: "runs", Key: word})
	l.ok(err)
}

func firstLifeOfTalk(t *testing.T, store func(azurite.Hook) taskhub.Storage) life {
	l := open(t, store(nil), taskhub.Options{Name: "Pinned", Partitions: 3})
	w, err := l.hub.StartWorker(l.ctx(), talkingCode(true), nil)
	l.ok(err)
	_, err = taskhub.Start(l.ctx(), l.hub, Speaker, "", &taskhub.StartOptions{ID: "speaker"})
	l.ok(err)
	_, err = taskhub.Start(l.ctx(), l.hub, Waiter, "", &taskhub.StartOptions{ID: "limited", Timeout: 20 * time.Minute})
	l.ok(err)
	_, err = l.ask(l.ctx(), "one")
	l.ok(err)
	brief, cancel := context.WithTimeout(l.ctx(), 30*time.Second)
	defer cancel()
	_, err = l.ask(brief, "two")
	same(l, "whether the second request is open", errors.Is(err, context.DeadlineExceeded), true)
	l.raiseOrStart("read")
	l.raiseOrStart("unread")
	settle()
	_ = w.Stop(brief) // The activity is handed back.
	l.raiseOrStart("queued")
	return l
}

func secondLifeOfTalk(t *testing.T, store taskhub.Storage) {
	time.Sleep(8 * day) // In a dump of Azure, each message that was hidden stays hidden for a week.
	l := open(t, store, taskhub.Options{Name: "Pinned", MustExist: true})
	reply, err := l.ask(l.ctx(), "one")
	same(l, "the stored reply", fmt.Sprint(reply, err), "one<nil>")
	same(l, "the open requests", l.status("speaker").Requests, 1)

	w, err := l.hub.StartWorker(l.ctx(), talkingCode(false), nil)
	l.ok(err)
	reply, err = l.ask(l.ctx(), "two")
	same(l, "the awaited reply", fmt.Sprint(reply, err), "two from halfway<nil>")
	var items []string
	for item, err := range taskhub.Read(l.ctx(), l.hub, "speaker", Spoken, nil) {
		l.ok(err)
		items = append(items, strings.Replace(item.Value, longWord, "long", 1))
	}
	same(l, "the items", strings.Join(items, ","), "hello,long,two,,long,two")

	l.raiseOrStart("read")
	// Each of the two events that were left has a run of its own, which sleeps.
	var words []string
	for range 3 {
		settle()
		words = append(words, l.firstEventOf("runs"))
		l.ok(w.Stop(l.ctx()))
		time.Sleep(8 * day)
		w, err = l.hub.StartWorker(l.ctx(), talkingCode(false), nil)
		l.ok(err)
	}
	same(l, "the event of each run", strings.Join(words, ","), `"unread","queued","queued"`)
	l.checkResults(map[string]string{"runs": "queued"})
	limited := l.status("limited")
	same(l, "the end by a time limit", limited.Status == history.Canceled && limited.Failure.Is(task.ErrTimeout), true)
	l.checkHealthy()
}

// firstEventOf returns the JSON of the first event that was raised to an instance's present run.
func (l life) firstEventOf(id string) string {
	for e, err := range l.hub.History(l.ctx(), id, nil) {
		l.ok(err)
		if e.Kind == history.EventRaised {
			return e.Payload.Text()
		}
	}
	return ""
}
