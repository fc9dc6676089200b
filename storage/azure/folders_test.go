package azure

import (
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/taskhub"
)

func (b *bed) folders() []string { return b.account.Folders("ordershub" + largeMessages) }

// finishWithFolders leaves a finished instance with a large payload and a dead letter, and returns the letter's ID.
func (b *bed) finishWithFolders(hub *taskhub.Hub, id string) string {
	b.start(hub, Waiter, id, strings.Repeat("x", 100_000))
	ok(b, hub.Terminate(b.ctx(), id, "", nil))
	incarnation := must(hub.Wait(b.ctx(), id, nil))(b).Incarnation
	letter := deadletter.Letter{ID: deadletter.NewID(incarnation, "m"), InstanceID: id, Reason: "test"}
	stored := must(storage.Open(b.ctx(), storeOf(b.account, nil), storagetest.Spec(hubName)))(b)
	ok(b, deadletter.NewStore(stored).Put(b.ctx(), letter))
	return letter.ID
}

func (b *bed) deadLetterIDs(hub *taskhub.Hub) (all []string) {
	for letter, err := range hub.DeadLetters(b.ctx(), nil) {
		ok(b, err)
		all = append(all, letter.ID)
	}
	return all
}

func TestFoldersAreNoDeadLettersAndGoWithAPurge(t *testing.T) {
	inBed(t, func(b *bed) {
		b.account.WithHierarchicalNamespace()
		registerSamples(b.reg)
		hub := b.worker()
		kept := b.finishWithFolders(hub, "job10")
		foldersOfKept := b.folders()
		same(b, "number of folders", len(foldersOfKept), 4)
		b.finishWithFolders(hub, "job1")
		b.finishWithFolders(hub, "a/b.")

		ok(b, hub.Purge(b.ctx(), "job1", nil))
		ok(b, hub.Purge(b.ctx(), "a/b.", nil))
		same(b, "folders", b.folders(), foldersOfKept)
		same(b, "dead letters", b.deadLetterIDs(hub), []string{kept})
		same(b, "input", len(must(hub.Status(b.ctx(), "job10", nil))(b).Input.Text()), 100_002)

		folderOfLetter, _, _ := strings.Cut(kept, "-")
		_, err := hub.DeadLetter(b.ctx(), folderOfLetter, nil)
		refused(b, err, taskhub.ErrNotFound)
		ok(b, hub.Delete(b.ctx(), nil))
		same(b, "containers", b.account.Resources("blob"), nil)
	})
}

func TestOrphansJobRemovesOnlyEmptyFolders(t *testing.T) {
	inBed(t, func(b *bed) {
		b.account.WithHierarchicalNamespace()
		stored := blobs{b.raw(nil)}
		for _, name := range []string{"a/b/kept", "a/c/d/gone", "a-1/gone", "e/f/gone", "kept"} {
			ok(b, stored.Put(b.ctx(), storage.Blob{Name: name}))
			if strings.HasSuffix(name, "gone") {
				ok(b, stored.Delete(b.ctx(), name))
			}
		}
		ok(b, stored.Delete(b.ctx(), "a/b")) // That is what happens to a folder which gets a blob during the job.

		hub := b.worker()
		ok(b, hub.RunJob(b.ctx(), taskhub.OrphansJob, nil))
		for ctx := b.ctx(); len(b.folders()) > 2; {
			ok(b, poll.Sleep(ctx, 5*time.Second))
		}
		same(b, "folders", b.folders(), []string{"a", "a/b"})
		same(b, "blobs", b.blobs(), []string{"a/b/kept", "kept"})
	})
}

func TestAccountWithoutFoldersIsAskedAboutThemOnce(t *testing.T) {
	inBed(t, func(b *bed) {
		b.account.SetFaults(azurite.Faults{})
		h := folders{b.raw(nil)}
		b.account.Requests()
		for range 3 {
			ok(b, h.RemoveEmpty(b.ctx(), "a/"))
		}
		counts, _ := b.account.Requests()
		same(b, "requests", counts, map[string]int{"blob list": 1})
	})
}
