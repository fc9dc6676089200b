package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/jsonfile"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	maxBatchFile = 256 << 20
	// batchConcurrency is enough to fill a group commit.
	batchConcurrency = 64
)

// batchEntry is one record of a batch, with the ID of its instance.
type batchEntry struct {
	jsonfile.Record
	id string
}

// readBatch accepts all the records of a file or none. Without an idField it generates the IDs.
func readBatch(r io.Reader, idField string) ([]batchEntry, error) {
	const form = "write one JSON value on each line, or one array of them"
	records, err := jsonfile.Records(r, maxBatchFile)
	switch {
	case errors.Is(err, jsonfile.ErrSyntax):
		return nil, fmt.Errorf("%w; %s", err, form)
	case err != nil:
		return nil, err
	case len(records) == 0:
		return nil, errors.New("it holds no records; " + form)
	}

	entries := make([]batchEntry, len(records))
	lineOfID := map[string]int{}
	for i, record := range records {
		id, err := checkRecord(record.JSON, idField)
		if err != nil {
			//nolint:errorlint // Wrapping would report a bad file as a wrong use of the command.
			return nil, fmt.Errorf("line %d: %v", record.Line, err)
		}
		if first, repeated := lineOfID[id]; repeated {
			const format = "line %d: the ID %q is on line %d too; give each record its own"
			return nil, fmt.Errorf(format, record.Line, id, first)
		}
		lineOfID[id] = record.Line
		entries[i] = batchEntry{Record: record, id: id}
	}
	return entries, nil
}

// checkRecord checks that a record can be an input, and returns the ID of its instance.
func checkRecord(record json.RawMessage, idField string) (string, error) {
	if _, err := payload.Encode("the record", record); err != nil {
		return "", err
	}
	if idField == "" {
		return ids.NewOrdered(), nil
	}
	id, err := readID(record, idField)
	if err != nil {
		return "", err
	}
	return id, limit.CheckID(id)
}

// readID returns the text or the whole number in a record's field. A number keeps its digits as they were written.
func readID(record json.RawMessage, idField string) (string, error) {
	var values map[string]json.RawMessage
	if err := json.Unmarshal(record, &values); err != nil || values == nil {
		return "", fmt.Errorf("it is not an object, so it has no field %q", idField)
	}
	value, found := values[idField]
	if !found {
		names := slices.Sorted(maps.Keys(values))
		names = names[:min(len(names), 10)]
		return "", fmt.Errorf("it has no field %q, only %.200q; check --id-field", idField, names)
	}
	isWholeNumber := strings.Trim(string(value), "-0123456789") == ""
	if isWholeNumber {
		return string(value), nil
	}
	if value[0] != '"' {
		return "", fmt.Errorf("its %q is %.40s; an ID is text or a whole number", idField, value)
	}
	return payload.Decode[string]("its ID", history.TextPayload(string(value)))
}

//json:label cli/started
type startedView struct {
	InstanceID string `json:"instanceId"`
	Line       int    `json:"line"`
	// Existed says that an earlier run of the command has started the instance.
	Existed bool `json:"existed"`
}

// runBatch is the start command with --batch.
func (a *app) runBatch(ctx context.Context, name rawOrchestration, f *startFlags) error {
	read := func(r io.Reader) ([]batchEntry, error) { return readBatch(r, f.idField) }
	entries, err := readFile(ctx, a, f.batch, read)
	if err != nil {
		return err
	}
	return a.withHub(ctx, taskhub.Options{}, func(hub *taskhub.Hub) error {
		started, err := a.startEntries(ctx, hub, name, entries, f.options)
		if !f.wait {
			err = cmp.Or(err, a.printStarted(started))
		}
		a.sayBatchOutcome(started, len(entries), err)
		if err != nil {
			a.sayHowToRepeat(f)
			return err
		}
		if !f.wait {
			return nil
		}
		return a.awaitBatch(ctx, hub, entries, f.timeout)
	})
}

// startEntries stops at the first error. It returns the entries that have an instance by then, in the file's order.
func (a *app) startEntries(
	ctx context.Context, hub *taskhub.Hub, name rawOrchestration, entries []batchEntry, o taskhub.StartOptions,
) ([]*startedView, error) {
	bar := a.progress("Starting", len(entries))
	defer bar.end()

	started := make([]*startedView, len(entries))
	group, untilFailure := errgroup.WithContext(ctx)
	group.SetLimit(batchConcurrency)
	if o.Limit.Limit != "" {
		group.SetLimit(1) // The instances get their places in the order of their starts.
	}
	for i, entry := range entries {
		if untilFailure.Err() != nil {
			break
		}
		// A start that is under way outlasts the failure of another, so that its outcome is known.
		group.Go(func() error {
			existed, err := startEntry(ctx, hub, name, entry, o)
			if err != nil {
				return fmt.Errorf("line %d: %w", entry.Line, err)
			}
			started[i] = &startedView{InstanceID: entry.id, Line: entry.Line, Existed: existed}
			bar.step()
			return nil
		})
	}
	err := group.Wait()
	started = slices.DeleteFunc(started, func(v *startedView) bool { return v == nil })
	return started, cmp.Or(err, ctx.Err())
}

// startEntry sends a Join as a Refuse, since only a refusal tells that the instance was there before.
func startEntry(
	ctx context.Context, hub *taskhub.Hub, name rawOrchestration, entry batchEntry, o taskhub.StartOptions,
) (existed bool, err error) {
	o.ID = entry.id
	joins := o.IfExists == taskhub.Join
	if joins {
		o.IfExists = taskhub.Refuse
	}
	_, err = taskhub.Start(ctx, hub, name, entry.JSON, &o)
	taken, isTaken := errors.AsType[*outcome.Exists](err)
	if joins && isTaken && taken.Instance.Name == string(name) {
		return true, nil
	}
	return false, err
}

func (a *app) printStarted(started []*startedView) error {
	out := bufio.NewWriter(a.stdout)
	for _, v := range started {
		if a.json {
			_ = writeJSON(out, v) // Flush returns the error.
		} else {
			fmt.Fprintln(out, words.Printable(v.InstanceID))
		}
	}
	return out.Flush()
}

func (a *app) sayBatchOutcome(started []*startedView, records int, err error) {
	existed := 0
	for _, v := range started {
		if v.Existed {
			existed++
		}
	}
	done := "started, of " + words.Plural(records, "record")
	if existed > 0 {
		done += fmt.Sprintf("; %d had been started before", existed)
	}
	a.sayOutcome(len(started)-existed, done, err)
}

// sayHowToRepeat says what a second run would do, after a batch has stopped early.
func (a *app) sayHowToRepeat(f *startFlags) {
	switch {
	case f.idField == "":
		a.say("Running it again would start those records twice; with --id-field it would not.")
	case f.options.IfExists == taskhub.Join:
		a.say("Run it again to start the rest.")
	}
}

// awaitBatch prints how each instance has ended, in the file's order. The timeout is for all of them together.
func (a *app) awaitBatch(ctx context.Context, hub *taskhub.Hub, entries []batchEntry, timeout time.Duration) error {
	bar := a.progressOfRows("Waiting", len(entries))
	defer bar.end()

	began := time.Now()
	failed := 0
	for _, entry := range entries {
		in, err := a.awaitWithHints(ctx, hub, entry.id, began, timeout)
		if err != nil {
			return err
		}
		v := view.Of(in)
		text := fmt.Sprintf("%s  %s  %s", in.ID, in.Status, words.Shorten(string(v.Output), shownPayload))
		if err := printResult(a, v, strings.TrimSpace(text)); err != nil {
			return err
		}
		bar.step()
		if in.Status != history.Completed {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s did not complete", failed, words.Plural(len(entries), "instance"))
	}
	return nil
}
