//go:build soak && unix

package upgrade

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
)

func TestRollingUpgradeUnderLoad(t *testing.T) {
	onEachStore(t, func(s *site) {
		stopOld1 := s.startWorker(s.released, "old-1")
		stopOld2 := s.startWorker(s.released, "old-2")
		client := s.Client()
		l := s.startLoad(client)
		l.untilShared("old-1", "old-2")

		// The first replacement starts before its predecessor stops, and the second after.
		stopNew1 := s.startWorker(s.current, "new-1")
		stopOld1()
		l.untilShared("new-1", "old-2")
		const refusal = "needs format version 2, which these live workers do not know: old-2; upgrade or stop them"
		s.mustRefuse(refusal, s.current, "start", "Urgent", "21", "--priority", "1")
		waiting, urgent := s.startUrgentUntilOneStalls(client)
		s.Mentions(client.StatusOf(waiting).Stalled, refusal)
		// The released program still opens the hub, and reads what the current one has written.
		s.Mentions(s.mustRun(s.released, "status", waiting), refusal)
		s.mustRun(s.released, "start", "Order", "1", "--id", "old client")
		s.mustRun(s.released, "raise", "old client", "Paid", "0")

		stopOld2()
		stopNew2 := s.startWorker(s.current, "new-2")
		l.untilShared("new-1", "new-2")
		world.Same(s, "result after the wait", world.Result(s.World, taskhub.Find(client.Hub, Urgent, waiting)), 42)
		s.Mentions(s.mustRun(s.current, "start", "Urgent", "617", "--priority", "1", "--wait"), "1234")
		world.Same(s, "old client's result", world.Result(s.World, taskhub.Find(client.Hub, Order, "old client")), 8)
		l.finish()
		// Beside the load, one Urgent was started by the current binary, and one Order by the released one.
		l.checkEachStepRanOnce(urgent + 1 + stepsPerOrder)

		stopNew1()
		stopNew2()
		s.OK(client.Close())
		s.checkReleasedRefuses(waiting)
	})
}

// startUrgentUntilOneStalls returns the ID of that instance, and how many it has started. An instance completes if its
// partition is with a released worker, whose code gives the call no priority.
func (s *site) startUrgentUntilOneStalls(client *world.Process) (id string, started int) {
	s.Helper()
	const most = 40
	for started < most {
		started++
		id = fmt.Sprint("urgent-", started)
		world.Start(client, Urgent, id, 21)
		s.Until(id+" has completed or stalled", func() bool {
			in := client.StatusOf(id)
			return in.Status == history.Completed || in.Stalled != ""
		})
		if client.StatusOf(id).Stalled != "" {
			return id, started
		}
	}
	s.Fatalf("none of %d calls with a priority has waited for the released worker", most)
	return "", 0
}

func TestReleasedProgramRefusesAHubThatHasMoved(t *testing.T) {
	onEachStore(t, func(s *site) {
		target := filepath.Join(s.TempDir(), "target.db")
		stopOld := s.startWorker(s.released, "old-1")
		s.mustRun(s.released, "start", "Order", "100", "--id", "live")
		s.Until("the order waits for its payment", func() bool {
			return strings.Contains(s.mustRun(s.released, "history", "live"), "TimerFired")
		})
		s.mustRefuse("old-1", s.current, "hub", "move", "--to", target)
		stopOld()

		s.mustRun(s.current, "hub", "move", "--to", target)
		s.checkReleasedRefuses("live")
		s.mustRefuse("the hub has moved", s.current, "status", "live")

		s.address = target
		s.checkReleasedRefuses("live")
		stopNew := s.startWorker(s.current, "new-1")
		s.mustRun(s.current, "raise", "live", "Paid", "1")
		s.Mentions(s.mustRun(s.current, "wait", "live"), "804")
		stopNew()
		world.Same(s, "runs of steps", len(s.ledger()), stepsPerOrder)
	})
}

// checkReleasedRefuses checks that the released program refuses a hub that has this instance, and leaves it as it is.
// No other process may have the hub open.
func (s *site) checkReleasedRefuses(id string) {
	s.Helper()
	watch, refusal := s.watchAccount, "the hub is not of format 1 or earlier"
	if isFile := filepath.IsAbs(s.address); isFile {
		watch, refusal = s.watchFile, "the file has format version 2 and this release reads version 1"
	}
	checkUnchanged := watch()
	for _, args := range [][]string{
		{"list"},
		{"status", id},
		{"start", "Order", "1"},
		{"raise", id, "Paid", "1"},
		{"terminate", id},
		{"purge", id},
		{"doctor", "--repair"},
		{"hub", "create"},
		{"hub", "delete", "--yes"},
		{"worker"},
	} {
		s.mustRefuse(refusal, s.released, args...)
	}
	checkUnchanged()
}

// watchFile returns a check that the bytes of the SQLite file, and of any log beside it, are as they were.
func (s *site) watchFile() (checkUnchanged func()) {
	digests := func() map[string]string {
		paths, err := filepath.Glob(s.address + "*")
		s.OK(err)
		byPath := map[string]string{}
		for _, path := range paths {
			info, err := os.Stat(path)
			s.OK(err)
			if info.Mode().IsRegular() {
				data, err := os.ReadFile(path)
				s.OK(err)
				byPath[path] = fmt.Sprintf("%x", sha256.Sum256(data))
			}
		}
		return byPath
	}
	before := digests()
	return func() { world.Same(s, "digests of the files", digests(), before) }
}

// watchAccount returns a check that the Azure account has been asked for nothing but reads.
func (s *site) watchAccount() (checkUnchanged func()) {
	s.Account.Requests() // This sets the counts back to zero.
	return func() {
		counts, total := s.Account.Requests()
		world.Same(s, "whether the account has had requests", total > 0, true)
		for _, read := range []string{"table query", "table get", "blob get"} {
			delete(counts, read)
		}
		world.Same(s, "other requests than reads", counts, nil)
	}
}
