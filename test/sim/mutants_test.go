package sim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// mutant is the engine without one of its mechanisms.
type mutant struct{ name, file, text, without string }

var mutants = []mutant{
	{"revision check", "storage/memory/tracking.go", "if r.version != c.Head.Revision {", "if c.Keep() > len(r.events) {"},
	{"version check on SQLite", "storage/sqlite/instances.go", "WHERE key = ?11 AND version = ?12", "WHERE key = ?11 AND ?12 = ?12"},
	{"duplicate filter", "session/triage.go", "case j.taken[a.ID] || j.seen.has(a.ID):", "case false:"},
	{"duplicate filter of replies", "session/triage.go", "case (!s.open && s.kind != history.LockRequested) || j.answered[a.Event.Step]:", "case false:"},
	{"outbox resend", "session/read.go", "owed{unsent: r.notes.Outbox, inherited: true}", "owed{}"},
	{"lock renewal", "internal/mail/holder.go", "return !d.lost && now.Sub(d.renewed) >= h.lockFor/4", "return now.IsZero()"},
	{"execution ID check", "session/triage.go", "return m.To.ExecutionID == r.inst.ExecutionID", "return m.To.Incarnation == r.inst.Incarnation"},
	{"incarnation check", "session/triage.go", `m.To.Incarnation != "" && m.To.Incarnation == r.inst.Incarnation`, `m.To.Incarnation != "" && r.inst.Status.Live()`},
	{"commit before sending", "session/stepwise.go", "	s, err := c.seal(p.large, true)\n", "	_ = p.office.Send(ctx, p.letters(c.send)...)\n	s, err := c.seal(p.large, true)\n"},
	{"settling before deleting", "session/turn.go", "	if !s.record.owed.putOff {", "	if !s.record.owed.putOff && !fresh {"},
	{"loans in the outbox", "session/seal.go", "slices.Concat(c.carried, c.send)", "slices.Clone(c.send)"},
	{"keeping messages while there are loans", "session/loans.go", "		if d.Lent() {", "		if d.Lent() || len(s.consumed) > 0 || r.inst.Status.Live() {"},
	{"storing loans before deleting", "session/turn.go", "office.Redeem(ctx, s.loans)", "office.Redeem(ctx, nil)"},
	{"polling for an end elsewhere", "taskhub/wait.go", "pause = longest/4 - time.Since(a.started.at)", "pause = 10000 * time.Hour"},
	{"fresh read before a discard", "session/turn.go", "if fresh || released ||", "if fresh || released || true ||"},
	{"reload when in doubt", "session/stepwise.go", "s.change); err != nil {", "s.change); errors.Is(err, tracking.ErrConflict) {"},
	{"row version before the status", "session/stepwise.go", "			inst = head.Instance\n", ""},
	{"memory of a refused start", "session/checkpoint.go", "	c.remember(start) // or", "	// or"},
	{"reservation of a start", "session/triage.go", "if a.To.Incarnation == j.notes.Reserved {", "if a.To.Incarnation != j.inst.Incarnation {"},
	{"settling before a purge or reuse", "session/stepwise_client.go", "			err = p.settle(ctx, r)\n", "			r.owed.unsent = nil\n			err = p.settle(ctx, r)\n"},
	{"tombstones", "session/stepwise_client.go", " || c.now.Sub(r.notes.Unaddressed) < window {", " {"},
	{"incarnation in blob names", "internal/storage/escape.go", `cmp.Or(owner.Incarnation, "any")`, `cmp.Or("", "any")`},
	{"order of entity operations", "session/caller.go", "m.After = last.MessageID", "_ = last"},
	{"entity locks", "session/desk.go", "return d.Holder == nil || *d.Holder == holderOf(m)", "return d.Holder == nil || *d.Holder == holderOf(m) || isOperation(m)"},
	{"stopping is not failing", "worker/activity.go", "case failure != nil && held.Err() != nil,", "case false,"},
	{
		"read of the caller before an activity", "worker/dispatch.go",
		"if !w.isWanted(d, !d.JustSent) {", "if !w.isWanted(d, false) {",
	},
	{
		"read of the caller before a child", "session/decide.go",
		"return m.refuseChild(ctx, c, in.events)", "return false, nil",
	},
	{
		"read of the caller before an operation", "session/operate.go",
		`if op.Event.Kind != history.EntityCalled || op.Event.Section != "" {`, "if true {",
	},
	{
		"memory of canceled calls", "session/checkpoint.go",
		"\tc.passedOver += len(out.PassedOver)\n", "\tif len(c.offCalls) == 0 {\n\t\tc.notes.CalledOff = nil\n\t}\n",
	},
	{
		"calls that outlast the end", "session/calloff.go",
		"outlastsEnd := call.shielded || call.atEnd", "outlastsEnd := false",
	},
	{"withdrawing timers", "session/withdraw.go", "if worthSearching(c.unwanted.timers) {", "if false {"},
	{"rehearsal", "session/play.go", "if c.notes.Script != nil {", "if false {"},
	{"retries that follow the history", "task/call.go", "(attempt + 1); known {", "(attempt + 1); known && false {"},
	{"reading every field", "task/value.go", "payload.DecodeWhole[T]", "payload.Decode[T]"},
	{
		"check of a value before it is sent", "internal/payload/payload.go",
		"found = checkEncoded(s, v, p.Text())",
		"",
	},
	{
		"keeping late events", "session/unread.go",
		"if a.Event.Kind != history.EventRaised || j.foreign {",
		"if true {",
	},
	{"IDs of strangers", "session/triage.go", "!a.Event.Forced && !j.startedBy(a.From.InstanceID)", "false"},
	{
		"search by ancestor", "taskhub/descendants.go",
		"if err != nil || !needed {", "if err != nil || !needed || true {",
	},
}

var verdict = regexp.MustCompile(`seed \d+: .*`)

// Each run shows that the mutants still fit the code. A soak also builds each, and the simulation must then fail.
func TestEveryMutantIsCaught(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			path, err := filepath.Abs("../../" + m.file)
			check(t, err)
			source, err := os.ReadFile(path)
			check(t, err)
			if n := strings.Count(string(source), m.text); n != 1 {
				t.Fatalf("%s has %q %d times, want once", m.file, m.text, n)
			} else if !soak {
				return
			}
			dir := t.TempDir()
			mutated, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: mutated}})
			check(t, err)
			check(t, os.WriteFile(overlay, replace, 0o600))
			check(t, os.WriteFile(mutated, []byte(strings.Replace(string(source), m.text, m.without, 1)), 0o600))

			cmd := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "^TestSeeds$", "-failfast", "-seeds", fmt.Sprint(*seeds))
			cmd.Env = append(os.Environ(), "TMPDIR="+dir)
			out, _ := cmd.CombinedOutput() // what it printed tells a verdict from any other failure
			if !verdict.Match(out) {
				t.Fatalf("the simulation has not caught it:\n%.2000s", out)
			}
			t.Logf("%.200s", verdict.Find(out))
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
