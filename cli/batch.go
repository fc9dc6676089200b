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

// entry is one record of a batch.
type entry struct {
	jsonfile.Record
	id string
}

// readBatch accepts all the records of a file or none.
func readBatch(r io.Reader, idField string) ([]entry, error) {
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
	entries, lines := make([]entry, len(records)), map[string]int{}
	for i, record := range records {
		e := entry{record, ids.NewOrdered()}
		if _, err = payload.Encode("the record", record.JSON); err == nil && idField != "" {
			e.id, err = idOf(record.JSON, idField)
		}
		if first, repeated := lines[e.id]; repeated && err == nil {
			err = fmt.Errorf("the ID %q is on line %d too; give each record its own", e.id, first)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %v", record.Line, err) //nolint:errorlint // the file is wrong, not the command
		}
		entries[i], lines[e.id] = e, record.Line
	}
	return entries, nil
}

// idOf keeps a number's digits as they were written.
func idOf(record json.RawMessage, field string) (id string, err error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(record, &fields) != nil || fields == nil {
		return "", fmt.Errorf("it is not an object, so it has no field %q", field)
	}
	switch value, found := fields[field]; {
	case !found:
		return "", fmt.Errorf("it has no field %q, only %.200q; check --id-field", field, slices.Sorted(maps.Keys(fields))[:min(len(fields), 10)])
	case strings.Trim(string(value), "-0123456789") == "":
		id = string(value)
	case value[0] != '"':
		return "", fmt.Errorf("its %q is %.40s; an ID is text or a whole number", field, value)
	default:
		id, err = payload.Decode[string]("its ID", history.TextPayload(string(value)))
		if err != nil {
			return "", err
		}
	}
	return id, limit.CheckID(id)
}

//json:label cli/started
type startedView struct {
	InstanceID string `json:"instanceId"`
	Line       int    `json:"line"`
	// Existed says that an earlier run has started it.
	Existed bool `json:"existed"`
}

// startBatch prints the ID of each record that has an instance, in the file's order.
func (a *app) startBatch(ctx context.Context, hub *taskhub.Hub, name rawOrchestration, entries []entry, o taskhub.StartOptions, quiet bool) error {
	bar := a.progress("Starting", len(entries))
	outcomes := make([]*startedView, len(entries))
	group, healthy := errgroup.WithContext(ctx)
	group.SetLimit(batchConcurrency)
	for i := 0; i < len(entries) && healthy.Err() == nil; i++ {
		group.Go(func() error {
			existed, err := startEntry(ctx, hub, name, entries[i], o)
			if err != nil {
				return fmt.Errorf("line %d: %w", entries[i].Line, err)
			}
			outcomes[i] = &startedView{entries[i].id, entries[i].Line, existed}
			bar.step()
			return nil
		})
	}
	err := cmp.Or(group.Wait(), ctx.Err())
	bar.end()
	out, counts := bufio.NewWriter(a.stdout), map[bool]int{}
	for _, v := range outcomes {
		if v == nil {
			continue
		} else if counts[v.Existed]++; quiet {
			continue
		} else if a.json {
			_ = writeJSON(out, v) // Flush has the error
		} else {
			fmt.Fprintln(out, words.Printable(v.InstanceID))
		}
	}
	done := fmt.Sprintf("started, of %s", words.Plural(len(entries), "record"))
	if counts[true] > 0 {
		done += fmt.Sprintf("; %d had been started before", counts[true])
	}
	return a.ended(counts[false], done, cmp.Or(err, out.Flush()))
}

// startEntry tries a join as a refusal first, to learn whether the instance was there.
func startEntry(ctx context.Context, hub *taskhub.Hub, name rawOrchestration, e entry, o taskhub.StartOptions) (existed bool, err error) {
	joins := o.IfExists == taskhub.Join
	o.ID = e.id
	if joins {
		o.IfExists = taskhub.Refuse
	}
	_, err = taskhub.Start(ctx, hub, name, e.JSON, &o)
	taken, existed := errors.AsType[*outcome.Exists](err)
	if existed && joins && taken.Instance.Name == string(name) {
		return true, nil
	}
	return false, err
}

// awaitBatch prints how each instance has ended, in the file's order.
func (a *app) awaitBatch(ctx context.Context, hub *taskhub.Hub, entries []entry, timeout time.Duration) error {
	bar, failed, began := a.progressOfRows("Waiting", len(entries)), 0, time.Now()
	defer bar.end()
	for _, e := range entries {
		in, err := a.finished(ctx, hub, e.id, began, timeout)
		if err == nil {
			v := view.Of(in)
			err = result(a, v, strings.TrimSpace(fmt.Sprintf("%s  %s  %s", in.ID, in.Status, words.Brief(string(v.Output), shownPayload))))
		}
		if err != nil {
			return err
		} else if bar.step(); in.Status != history.Completed {
			failed++
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %s did not complete", failed, words.Plural(len(entries), "instance"))
	}
	return nil
}
