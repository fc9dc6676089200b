package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/storage/sqlite"
)

func TestBatchStartsAllOrNoneAndIsSafeToRerun(t *testing.T) {
	inShell(t, func(s *shell) {
		const batch = "start|ProcessOrder|--batch|in.jsonl|--id-field|id"
		const first = `{"id": 9007199254740993, "item": "kettle", "quantity": 1}`
		for second, mention := range map[string]string{
			`{"id": "b",}`: "line 3",
			`{"ID": "b"}`:  `line 3: it has no field "id"`,
			first:          "on line 1 too",
			`{"id": null}`: "text or a whole number",
			`{"id": "@b"}`: "line 3",
		} {
			s.write("in.jsonl", first+"\n\n"+second)
			s.run(batch, 1, mention)
		}
		s.run("list", 1, "does not exist")

		s.write("in.jsonl", "\uFEFF"+first+"\r\n\r\n")
		s.prints(batch, "9007199254740993\n")
		s.write("in.jsonl", "["+first+",\n"+`{"id": "b", "item": "lamp", "quantity": 0}]`)
		s.run(batch+"|--json", 0, `{"instanceId":"b","line":2,"existed":false}`, "1 had been started before")
		s.worker()
		s.run(batch+"|--wait", 1, "9007199254740993  Completed", "b  Failed", "1 of 2 instances did not complete")
		s.run("start|Hello|--batch|in.jsonl|--id-field|id", 1, "already exists")
		s.stdin = `"Ada"` + "\n" + `"Bo"`
		s.run("start|Hello|--batch|-|--wait", 0, "Hello, Bo!")
	})
}

// fullDisk takes so many bytes.
type fullDisk struct {
	strings.Builder
	room int
}

func (d *fullDisk) Write(p []byte) (int, error) {
	n, _ := d.Builder.Write(p[:min(len(p), d.room-d.Len())])
	if n < len(p) {
		return n, errors.New("no space left")
	}
	return n, nil
}

func TestExportSaysHowItEndedAndResumes(t *testing.T) {
	inShell(t, func(s *shell) {
		s.worker()
		for i := range 5 {
			s.run(fmt.Sprintf(`start|Hello|"<%d>"|--id|h%d|--wait`, i, i), 0)
		}
		whole := s.run("export|--history", 0, `"output":"Hello, <0>!"`, `"history":[{`, "Done: 5 instances exported.")
		s.write("all.jsonl", whole)
		s.run("replay|--samples|--file|all.jsonl", 0, "5 instances replayed")

		disk := &fullDisk{room: len(whole) / 2}
		stderr := new(strings.Builder)
		a := bareApp(disk, stderr)
		status := a.run(s.Context(), []string{"export", "--history"})
		stopped := regexp.MustCompile(`Stopped early: 2 instances exported(?s).*--resume (\S+)`)
		token := stopped.FindStringSubmatch(stderr.String())
		if status != 1 || token == nil {
			s.Fatalf("exit status %d: %s", status, stderr)
		}
		kept := disk.String()[:strings.LastIndex(disk.String(), "\n")+1]
		s.prints("export|--history|--resume|"+token[1], strings.TrimPrefix(whole, kept))
		s.run("export|--name|Hello|--resume|"+token[1], 2, "another query")
		s.run("export|--resume|nonsense", 2, "token is invalid")
	})
}

func TestTerminateByFilterAsksFirst(t *testing.T) {
	inShell(t, func(s *shell) {
		for _, id := range []string{"a1", "a2", "b1"} {
			s.run("start|Hello|--id|"+id, 0)
		}
		s.run("terminate", 2, "say what to terminate")
		s.run("terminate|a1|--prefix|a", 2, "one or the other")
		s.run("terminate|--prefix||--yes", 2)
		s.run("terminate|--prefix|a|--dry-run", 0, "Would terminate 2")
		s.run("terminate|--prefix|a", 2, "--yes")
		s.run("terminate|--prefix|a|--yes", 0, "Done: 2 instances terminated")
		s.ids("list|--status|pending", "b1")
	})
}

func TestCareCommands(t *testing.T) {
	inShell(t, func(s *shell) {
		s.run("doctor", 1, "does not exist")
		s.run(`start|Hello|"Ada"|--id|a|--tag|k=v`, 0)
		s.run("scale", 0, "add a worker: there is work to do")
		s.run("scale|--json", 0, `"wanted":1`, `"backlog":1`, `"oldestSeconds":2`)
		s.run("doctor", 0, "Checked 1 instance: 0 problems")
		s.run("hub|backup|copy.db", 0, "copy.db")
		s.run("hub|backup|copy.db", 2, "exists")
		s.ids("list|--store|copy.db|--tag|k=v", "a")

		hub := storagetest.Open(s.T, sqlite.File("taskhub.db"), "taskhub")
		for _, q := range hub.FixedQueues() {
			lock := storage.Lock{Reader: 1, For: time.Minute}
			items, err := hub.Queues.Receive(s.Context(), q, lock, 1, storage.Filter{})
			if err := errors.Join(err, hub.Queues.Delete(s.Context(), items)); err != nil {
				s.Fatal(err)
			}
		}
		s.run("doctor", 1, "a: it has code to run", "--repair")
		s.run("doctor|--repair|--json", 0, `"repaired":true`)

		s.run("maintenance|run|retention", 2, "retention is off")
		s.run("maintenance|retention|30", 2, "such as 36h or 30d")
		s.run("maintenance|retention|2s", 2, "--yes")
		s.run("maintenance|retention|30d|--yes", 0, "after 30d")
		s.run("maintenance|run|compact", 0, "Queued")
		s.run("maintenance", 0, "retention (30d)", "queued")
		s.worker()
		s.prints("wait|a", `"Hello, Ada!"`+"\n")
		s.run("maintenance|status|--json", 0, `"retentionSeconds":2592000`, `"worker":"w1","requested":true`)
		s.run("maintenance|retention|2s|--yes", 0)
		time.Sleep(2 * time.Second)
		s.prints("maintenance|run|retention|--wait", "instances purged: 1\n")
		s.run("list|--log-level|loud", 2, "debug, info")
	})
}

func TestInterruptEndsAnExportWhoseReaderHasStalled(t *testing.T) {
	inShell(t, func(s *shell) {
		s.run("start|Hello", 0)
		reader, writer := io.Pipe()
		defer reader.Close()
		ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
		defer cancel()
		stderr := new(strings.Builder)
		a := bareApp(writer, stderr)
		status := a.run(ctx, []string{"export"})
		if status != 1 || !strings.Contains(stderr.String(), "Stopped early") {
			s.Fatalf("exit status %d: %s", status, stderr)
		}
	})
}

func TestDamagedInstanceIsNamedAndStopsNoOther(t *testing.T) {
	inShell(t, func(s *shell) {
		for _, id := range []string{"ended", "gap", "live", "sound"} {
			s.run("start|Hello|--id|"+id, 0)
		}
		s.run("terminate|ended", 0)
		s.run("terminate|gap", 0)
		db, err := sqlite3.Open("taskhub.db")
		if err != nil {
			s.Fatal(err)
		}
		const breakHeads = "UPDATE instances SET head = '{' WHERE id IN ('ended', 'live')"
		const dropHistoryOfGap = "DELETE FROM history WHERE key >> 24 = 2"
		if err := errors.Join(db.Exec(breakHeads), db.Exec(dropHistoryOfGap), db.Close()); err != nil {
			s.Fatal(err)
		}
		s.run("list", 0, "ended  Hello  Terminated", "4 instances listed")
		s.run("export|--history", 1,
			`"instanceId":"sound"`, "the history has 0 events", "3 instances could not be read")
		s.run("doctor", 1, "ended: it cannot be read", "live: it cannot be read")
		s.run("terminate|--all|--yes", 1, "1 instance terminated", `"live"`)
		s.run("purge|live", 1, "cannot be read", "terminate it first")
		s.run("purge|ended", 0)
		s.run("purge|--all|--yes", 0, "2 instances purged")
		s.run("terminate|live", 0)
		s.run("purge|live", 0)
	})
}
