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

const instance = "session/internal/instance/"

var mutants = []mutant{
	{
		"revision check", "storage/memory/tracking.go",
		"if r.revision != c.Head.Revision {",
		"if c.Keep() > len(r.events) {",
	},
	{
		"version check on SQLite", "storage/sqlite/instances.go",
		"WHERE key = ?11 AND version = ?12",
		"WHERE key = ?11 AND ?12 = ?12",
	},
	{
		"duplicate filter", instance + "triage.go",
		"case t.taken[a.ID] || t.seen.has(a.ID):",
		"case false:",
	},
	{
		"duplicate filter of replies", instance + "triage.go",
		"case (!s.open && !isLock) || t.answered[a.Event.Step]:",
		"case false:",
	},
	{
		"outbox resend", "session/commit/read.go",
		"outboxLeft: record.Outbox(), mayBeSent: true, ",
		"",
	},
	{
		"lock renewal", "internal/queue/renewal.go",
		"return !d.lockLost && !d.receiptLost && time.Since(d.renewed) >= k.lockFor/4",
		"return d.renewed.IsZero()",
	},
	{
		"execution ID check", instance + "record.go",
		"return m.To.ExecutionID == r.instance.ExecutionID",
		"return m.To.Incarnation == r.instance.Incarnation",
	},
	{
		"incarnation check", instance + "record.go",
		"&& m.To.Incarnation == r.instance.Incarnation",
		"&& r.IsLive()",
	},
	{
		"commit before sending", "session/commit/stepwise.go",
		"\tblobs := p.Large.Batch(",
		"\t_ = p.Queues.Send(ctx, p.routeAll(c.Record, c.Outgoing())...)\n\tblobs := p.Large.Batch(",
	},
	{
		"settling before deleting", "session/batch.go",
		"if s.record.IsSettlingDeferred() {",
		"if s.record.IsSettlingDeferred() || justRead {",
	},
	{
		"unsent activities in the outbox", instance + "encode.go",
		"slices.Concat(c.stillUnsent, c.outgoing)",
		"slices.Clone(c.outgoing)",
	},
	{
		"keeping messages while activities are unsent", "session/acks.go",
		"if d.IsUnsent() {",
		"if d.IsUnsent() || len(acks.consumed) > 0 || s.record.IsLive() {",
	},
	{
		"enqueuing unsent activities before deleting", "session/batch.go",
		"EnqueueUnsent(ctx, s.acks.unsent)",
		"EnqueueUnsent(ctx, nil)",
	},
	{
		"polling for an end elsewhere", "taskhub/wait.go",
		"return max(w.polls.FirstPause(), usual) - time.Since(w.started.at)",
		"return max(10000*time.Hour, usual)",
	},
	{
		"fresh read before a discard", "session/batch.go",
		"if justRead || commitChecksAll {",
		"if justRead || commitChecksAll || true {",
	},
	{
		"reload when in doubt", "session/commit/stepwise.go",
		"encoded.Change)\n\tif err != nil {",
		"encoded.Change)\n\tif isConflict(err) {",
	},
	{
		"row revision before the status", "session/commit/stepwise_row.go",
		"\twrite.instance = head.Instance\n",
		"",
	},
	{
		"memory of a refused start", instance + "start.go",
		"\tc.remember(start) // Otherwise",
		"\t// Otherwise",
	},
	{
		"reservation of a start", instance + "triage_start.go",
		"if a.To.Incarnation == t.state.Reserved {",
		"if a.To.Incarnation != t.instance.Incarnation {",
	},
	{
		"settling before a purge or reuse", "session/commit/stepwise_start.go",
		"\t\t\terr = p.settle(ctx, r)\n",
		"\t\t\tr.SkipOutbox()\n\t\t\terr = p.settle(ctx, r)\n",
	},
	{
		"tombstones", instance + "purge.go",
		" || now.Sub(r.state.Unaddressed) < limit.DuplicateWindow",
		"",
	},
	{
		"incarnation in blob names", "internal/storage/escape.go",
		`cmp.Or(owner.Incarnation, "any")`,
		`cmp.Or("", "any")`,
	},
	{
		"order of entity operations", instance + "entity_send.go",
		"m.After = last.MessageID",
		"_ = last",
	},
	{
		"entity locks", instance + "entity_inbox.go",
		"return in.Holder == nil || in.isFromHolder(m)",
		"return in.Holder == nil || in.isFromHolder(m) || isOperation(m)",
	},
	{
		"stopping is not failing", "worker/attempt.go",
		"if result.Kind != executor.Completed && a.held.Err() != nil {",
		"if false {",
	},
	{
		"read of the caller before an activity", "workitem/dispatcher.go",
		"hasWaited := !item.delivery.JustSent",
		"hasWaited := false",
	},
	{
		"read of the caller before a child", "session/orchestration.go",
		`if parent == nil || parent.Incarnation == "" || !c.IsUntouched() {`,
		"if parent == nil || true {",
	},
	{
		"read of the caller before an operation", "session/entity_calloff.go",
		`return m.Event.Kind == history.EntityCalled && m.Event.Section == ""`,
		"return false",
	},
	{
		"calling off of a rewound failure's calls", instance + "rewind_calloff.go",
		"if len(c.state.FailedWithQueuedCalls) == 0 {",
		"if true {",
	},
	{
		"memory of canceled calls", instance + "episode.go",
		"\tc.summary.PassedOver += len(out.PassedOver)\n",
		"\tif len(c.offCalls) == 0 {\n\t\tc.state.CalledOff = nil\n\t}\n",
	},
	{
		"calls that outlast the end", instance + "caller.go",
		"outlastsEnd := call.shielded || call.atEnd",
		"outlastsEnd := false",
	},
	{
		"withdrawing timers", instance + "unwanted.go",
		"if !c.isWorthSearching(c.unwanted.timers) {",
		"if true {",
	},
	{
		"rehearsal", "session/play.go",
		"if c.IsCatchUpDue() {",
		"if false {",
	},
	{
		"retries that follow the history", "task/call.go",
		"(attempt + 1); known {",
		"(attempt + 1); known && false {",
	},
	{
		"reading every field", "task/value.go",
		"payload.DecodeWhole[T]",
		"payload.Decode[T]",
	},
	{
		"check of a value before it is sent", "internal/payload/payload.go",
		"checkEncoded(s, v, p.Text()); found != nil {",
		"checkEncoded(s, v, p.Text()); found != nil && false {",
	},
	{
		"keeping late events", instance + "triage.go",
		"if a.Event.Kind != history.EventRaised || t.dtfx.adopted {",
		"if true {",
	},
	{
		"IDs of strangers", instance + "triage_start.go",
		"if t.Exists() && !mayReplace {",
		"if t.Exists() && !mayReplace && false {",
	},
	{
		"search by ancestor", "taskhub/descendants.go",
		"if err != nil || !needed {",
		"if err != nil || !needed || true {",
	},
	{
		"count of places", instance + "limit_grant.go",
		"\t\t\tr.places--\n\t\t\tt.grant(",
		"\t\t\tt.grant(",
	},
	{
		"rate from the real beginning", instance + "limit_grant.go",
		"maxToBegin) - state.countToBegin()",
		"maxToBegin)",
	},
	{
		"lending of places", instance + "limit_grant.go",
		"t.grant(w, r.lenders[i], &r)",
		"break",
	},
	{
		"release at the end of an instance", instance + "place.go",
		"c.releasePlace(c.instance.Limit, c.state.Place)\n\t\tc.state.Place = nil",
		"c.state.Place = nil",
	},
	{
		"release with the outcome", "workitem/route.go",
		"if activity.Event.Place != nil {",
		"if activity.Event.Place != nil && e.Kind == history.TaskCompleted {",
	},
	{
		"storing documents after a crash", "session/commit/read.go",
		", documentsLeft: record.Documents()",
		"",
	},
	{
		"reset for a later delivery", instance + "stream_writers.go",
		"\t\tc.resetWriter(key)\n\t\tfirst := batch",
		"\t\tfirst := batch",
	},
	{
		"outcome after its items", instance + "stream_writers.go",
		"case a.Batch == nil:\n\t\treturn Verdict{}, false",
		"case true:\n\t\treturn Verdict{}, false",
	},
	{
		"unread events for the next run", instance + "end.go",
		"c.leaveForNextRun(out.Carry)",
		"c.leaveForNextRun(nil)",
	},
	{
		"polling for a reply elsewhere", "session/follow/poller.go",
		"case err != nil || revisions[i] != p.revision:",
		"case err != nil || revisions[i] == \"\":",
	},
	{
		"memory of a schedule's starts", "internal/schedule/turn.go",
		"t.StartedIn = t.StartedIn.with(",
		"_ = t.StartedIn.with(",
	},
	{
		"one live run of a schedule", "internal/schedule/turn.go",
		"case t.Definition.Overlap != OverlapAllow:",
		"case false:",
	},
	{
		"list of a schedule's skips", "internal/schedule/turn.go",
		"\tt.Skips = WithSkip(t.Skips, skip, t.rule())\n",
		"",
	},
}

var verdict = regexp.MustCompile(`seed \d+: .*|--- FAIL: TestStart.*`)

// rareMutants names, for each mutant that only one seed in thousands shows, a test in the folder above that does.
var rareMutants = map[string]string{
	"settling before a purge or reuse": "TestStartThatReplacesARunFirstSendsWhatThatLeftUnsent",
}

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

			tests := []string{"-run", "^TestSeeds$", "-failfast", "-seeds", fmt.Sprint(*seeds)}
			if name, isRare := rareMutants[m.name]; isRare {
				tests = []string{"..", "-run", name}
			}
			args := append([]string{"test", "-vet=off", "-overlay", overlay}, tests...)
			cmd := exec.CommandContext(t.Context(), "go", args...)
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
