package pinned

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The code and the two lives of format2-encrypted.

var encrypted = pinned{
	checksum:   "18c5fcbdef51bf8fc1a828eefb5c570332da8f3c2432486df3ee2d13820fa018",
	code:       encryptedCode(false),
	firstLife:  firstLifeOfEncrypted,
	secondLife: secondLifeOfEncrypted,
	keys:       "a",
}

func encryptedCode(isFirstLife bool) *task.Registry {
	reg := talkingCode(isFirstLife)
	Echo.Register(reg, func(_ *task.Context, in string) (string, error) { return in, nil })
	return reg
}

// codecWithKeys has one key for each letter.
func codecWithKeys(t *testing.T, letters string) taskhub.Codec {
	var keys [][]byte
	for _, letter := range []byte(letters) {
		keys = append(keys, bytes.Repeat([]byte{letter}, 32))
	}
	codec, err := taskhub.Encrypt(keys...)
	if err != nil {
		t.Fatal(err)
	}
	return codec
}

func openWithKeys(t *testing.T, store taskhub.Storage, letters string) life {
	return open(t, store, taskhub.Options{Name: "Pinned", Codec: codecWithKeys(t, letters)})
}

func firstLifeOfEncrypted(t *testing.T, store func(azurite.Hook) taskhub.Storage) life {
	l := openWithKeys(t, store(nil), "a")
	w, err := l.hub.StartWorker(l.ctx(), encryptedCode(true), nil)
	l.ok(err)
	_, err = taskhub.Start(l.ctx(), l.hub, Speaker, "", &taskhub.StartOptions{ID: "speaker"})
	l.ok(err)
	_, err = l.ask(l.ctx(), "one")
	l.ok(err)
	brief, cancel := context.WithTimeout(l.ctx(), 30*time.Second)
	defer cancel()
	_, _ = l.ask(brief, "two") // The request stays open, since its activity hangs.
	_ = w.Stop(brief)          // The activity is handed back.
	_, err = taskhub.Start(l.ctx(), l.hub, Echo, large, &taskhub.StartOptions{ID: "large"})
	l.ok(err)
	return l
}

func secondLifeOfEncrypted(t *testing.T, store taskhub.Storage) {
	time.Sleep(8 * day) // In a dump of Azure, each message that was hidden stays hidden for a week.
	keyless := open(t, store, taskhub.Options{Name: "Pinned", MustExist: true})
	same(keyless, "the input without a key", keyless.status("large").Input.Text(), "(encrypted with key 4fac70c5)")

	l := openWithKeys(t, store, "ba")
	reply, err := l.ask(l.ctx(), "one")
	same(l, "the stored reply", fmt.Sprint(reply, err), "one<nil>")
	_, err = l.hub.StartWorker(l.ctx(), encryptedCode(false), nil)
	l.ok(err)
	l.checkResults(map[string]string{"large": large, "speaker": "two from halfway"})
	var items []string
	for item, err := range taskhub.Read(l.ctx(), l.hub, "speaker", Spoken, nil) {
		l.ok(err)
		items = append(items, strings.Replace(item.Value, longWord, "long", 1))
	}
	same(l, "the items", strings.Join(items, ","), "hello,long,two,,long,two")
	l.checkHealthy()
}
