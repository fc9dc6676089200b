package sim

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// trace records what happens in a run. Its lines are formatted only if they are printed.
type trace struct {
	began  time.Time
	format storage.EnvelopeFormat
	logger *zap.Logger
	logs   *observer.ObservedLogs

	mu    sync.Mutex
	lines []line
}

type line struct {
	at   time.Time
	who  string
	tell func() (id, text string) // the ID is empty for a fault
}

func newTrace(format storage.EnvelopeFormat) *trace {
	core, logs := observer.New(zap.DebugLevel)
	return &trace{began: time.Now(), format: format, logger: zap.New(core), logs: logs}
}

func (t *trace) lazily(who string, tell func() (id, text string)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, line{time.Now(), who, tell})
}

func (t *trace) add(who, id, format string, args ...any) {
	t.lazily(who, func() (string, string) { return id, fmt.Sprintf(format, args...) })
}

func (t *trace) commit(who, id string, c tracking.Change) {
	t.lazily(who, func() (string, string) {
		in := c.Head.Instance
		text := fmt.Sprintf("COMMITS %s %.6s/%.6s from %d:", in.Status, in.Incarnation, in.ExecutionID, c.Keep())
		for _, e := range c.Events {
			if e.Kind != history.OrchestratorStarted && e.Kind != history.OrchestratorCompleted {
				text += " " + describe(e)
			}
		}
		return id, strings.TrimSpace(fmt.Sprintf("%s %s %s", text, in.LockedBy, in.Stalled))
	})
}

func (t *trace) messages(who, verb string, items []storage.Item) {
	for _, item := range items {
		t.lazily(who, func() (string, string) {
			m, _ := t.format.Decode(item.Body)
			text := fmt.Sprintf("%s %s %.6s for %.6s/%.6s",
				verb, describe(m.Event), m.ID, m.To.Incarnation, m.To.ExecutionID)
			if from := m.From.InstanceID; from != "" && from != m.To.InstanceID {
				text += " from " + from
			}
			return m.To.InstanceID, text
		})
	}
}

func describe(e history.Event) string {
	switch {
	case e.Kind == history.EventRaised, e.Kind == history.EntitySignaled:
		return fmt.Sprintf("%s(%s %.60s)", e.Kind, e.Name, e.Payload.Text())
	case e.Kind.IsStep(), e.Kind.Answers() != "":
		return fmt.Sprint(e.Kind, "#", e.Step)
	default:
		return string(e.Kind)
	}
}

// write prints the last lines about an instance, with the faults among them, or with no ID the last of all.
func (t *trace) write(w io.Writer, id string, last int) {
	t.mu.Lock()
	lines := slices.Clone(t.lines)
	t.mu.Unlock()
	for _, e := range t.logs.All() {
		fields := e.ContextMap()
		who, _ := fields["in"].(string)
		about, _ := fields["instance"].(string)
		about = cmp.Or(about, "-")
		for _, known := range []string{"in", "instance", "hub", "worker"} {
			delete(fields, known)
		}
		lines = append(lines, line{e.Time, who, func() (string, string) {
			return about, fmt.Sprint("logs: ", e.Message, " ", fields)
		}})
	}
	slices.SortStableFunc(lines, func(a, b line) int { return a.at.Compare(b.at) })
	var told []string
	involved := map[string]bool{}
	for _, l := range slices.Backward(lines) {
		about, text := l.tell()
		if id == "" || about == id {
			involved[l.who], last = true, last-1
		} else if about != "" || !involved[l.who] {
			continue
		}
		told = append(told, fmt.Sprintf("%9.3f %-8s %s %s", l.at.Sub(t.began).Seconds(), l.who, about, text))
		if last == 0 {
			break
		}
	}
	slices.Reverse(told)
	fmt.Fprintln(w, strings.Join(told, "\n"))
}
