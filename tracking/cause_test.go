package tracking

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
)

func failedWith(id, message string) Instance {
	return Instance{ID: id, Status: history.Failed, Failure: &history.Failure{Type: "error", Message: message}}
}

func TestPatternKeepsWhatTellsCausesApart(t *testing.T) {
	for _, c := range []struct{ id, text, want string }{
		{"a", "a card was declined", "a card was declined"},
		{"order-17", `the order "order-17" has 3 items, for 12.50`, `the order "…" has … items, for …`},
		{"kettle", "child kettle-pack of kettle: no kettles", "child … of …: no kettles"},
		{"x", "dial tcp 10.0.0.7:5432: connection refused", "dial tcp …:…: connection refused"},
		{"x", "no user ada@example.com (3f2a9c1b-0000-4000-8000-abcdefabcdef)", "no user … (…)"},
		{"x", `Get "https://bank.test/charges/ch_3Nk": EOF`, `Get "https://bank.test/charges/…": EOF`},
		{"x", "the bank answered 503 at 2030-01-31T09:00:00Z", "the bank answered 503 at …:…:…"},
		{"x", "the bank said 402, and replied with 503", "the bank said 402, and replied with 503"},
		{"x", "order 404: 402 Payment Required", "order …: 402 Payment Required"},
		{"x", "duplicate key (SQLSTATE 23505), error 8f3a9c1b77", "duplicate key (SQLSTATE 23505), error …"},
		{"x", `"ChargeV2" of version "1.2" (on worker blue)`, `"ChargeV2" of version "1.2" (on worker …)`},
		{"注文7", "注文7 は 3 回失敗しました", "… は … 回失敗しました"},
	} {
		if got := failedWith(c.id, c.text).Cause().Pattern; got != c.want {
			t.Errorf("the pattern of %q is %q, want %q", c.text, got, c.want)
		}
	}
	long := failedWith("x", "a"+strings.Repeat("é ", 1<<20)).Cause().Pattern
	if len(long) > maxPatternBytes || !utf8.ValidString(long) {
		t.Errorf("the pattern of a long text has %d bytes, or is cut inside a character", len(long))
	}
}

func TestCauseSelectsOnlyItsOwnInstances(t *testing.T) {
	first := failedWith("order-1", "order-1 costs 5")
	otherType := failedWith("order-2", "order-2 costs 5")
	otherType.Failure.Type = "Declined"
	terminated := failedWith("order-3", "order-3 costs 5")
	terminated.Status = history.Terminated
	stalled := Instance{ID: "@account@7", Status: history.Running, Stalled: "@account@7 costs 5"}

	q := Query{Cause: first.Cause().ID}
	if !q.Matches(failedWith("order-9", "order-9 costs 1200")) {
		t.Error("the cause does not select an instance that differs only in its numbers")
	}
	for _, in := range []Instance{otherType, terminated, stalled, failedWith("order-4", "order-4 weighs 5")} {
		if q.Matches(in) {
			t.Errorf("the cause selects %s", in.ID)
		}
	}
	if !(Query{Cause: stalled.Cause().ID}).Matches(stalled) {
		t.Error("the cause of a stall does not select its entity")
	}
}
