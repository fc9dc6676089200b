package pinned

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The code and the two lives of format2-encrypted. Its hubs open only with their key, so it is not among the releases.

var encrypted = pinned{
	"4eb94e1d5ed2b7ac22d9a9ef007962d89b1621c2b17d5b8ca87d9f151d1897eb",
	encryptedCode(false),
	secondLifeOfEncrypted,
}

func TestPinEncrypted(t *testing.T) { encrypted.pin(t, firstLifeOfEncrypted) }

func TestEncryptedHubGoesOn(t *testing.T) {
	folder := filepath.Join("testdata", "format2-encrypted")
	files := slices.Concat(read(t, folder, sqliteFile), read(t, folder, azureFile), read(t, folder, exportFile))
	if got := fmt.Sprintf("%x", sha256.Sum256(files)); got != encrypted.checksum {
		t.Fatalf("the files have changed: their checksum is %s", got)
	}
	encrypted.carryOn(t, folder)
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
}
