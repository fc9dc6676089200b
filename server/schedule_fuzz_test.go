package server

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
	"github.com/taskhub-go/durable/internal/view"
)

// The body of a schedule is refused, or is read back as it was shown, and its times go forward.
func FuzzScheduleBody(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		definition, err := parseSchedule("nightly", history.TextPayload(text))
		if err != nil {
			return
		}
		shown, err := json.Marshal(definition)
		if err != nil {
			t.Fatal(err)
		}
		readBack, err := parseSchedule("nightly", history.TextPayload(string(shown)))
		if err != nil {
			t.Fatalf("it is shown as %s, which is refused: %v", shown, err)
		}
		shownAgain, err := json.Marshal(readBack)
		if err != nil || string(shownAgain) != string(shown) {
			t.Fatalf("it is shown as %s, and then as %s: %v", shown, shownAgain, err)
		}
		when, _ := definition.ForHub()
		rule, err := view.RuleOf(when)
		if errors.Is(err, limit.ErrInvalid) {
			return
		}
		if err != nil {
			t.Fatalf("the error is no refusal: %v", err)
		}
		after := time.Date(2030, 3, 30, 12, 0, 0, 0, time.UTC)
		if next := rule.Next(after); !next.After(after) {
			t.Fatalf("after %v comes %v", after, next)
		}
	},
		`{"orchestration":"Report","cron":"30 2 * * *","zone":"Europe/Berlin","input":{"a":1},"tags":{"a":"b"}}`,
		`{"name":"nightly","orchestration":"Sync","everySeconds":90,"jitterSeconds":1.5,"overlap":"queue"}`)
}
