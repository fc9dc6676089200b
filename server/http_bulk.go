package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has the route that runs queries on many instances. Their replies share one stream; see http_stream.go.

// maxQueries bounds the queries of one request.
const maxQueries = 16

// bulkQuery is one query of a request.
//
//json:label http/bulk-query
type bulkQuery struct {
	ID     string                     `json:"id"`
	Op     string                     `json:"op"`
	Filter map[string]json.RawMessage `json:"filter"`
	Token  string                     `json:"token"`

	History   bool   `json:"history"`
	All       bool   `json:"all"`
	DryRun    bool   `json:"dryRun"`
	Recursive bool   `json:"recursive"`
	Force     bool   `json:"force"`
	Replace   bool   `json:"replace"`
	Reason    string `json:"reason"`
	Version   string `json:"version"`

	// query is what Filter stands for.
	query tracking.Query
}

func (q *bulkQuery) isChange() bool { return bulk.FindVerb(q.Op) != nil }

func (s *Server) bulk(x *exchange) error {
	var queries []bulkQuery
	err := s.withJSON(x, func(body history.Payload) (err error) {
		queries, err = parseQueries(body.Text())
		return err
	})
	if err != nil {
		return err
	}
	for _, q := range queries {
		if s.readOnly && q.isChange() && !q.DryRun {
			return errReadOnly
		}
		if err := s.bulkQueries.take(); err != nil {
			return err
		}
		defer s.bulkQueries.free()
	}

	ctx, cancel := s.untilClosed(x.Context())
	defer cancel()
	out := openStream(x.w, cancel)
	defer out.close()
	var running sync.WaitGroup
	for _, q := range queries {
		running.Go(func() {
			count, err := s.runQuery(ctx, q, out)
			out.endQuery(s.lastLine(ctx, q, count, err))
		})
	}
	running.Wait()
	return nil
}

// parseQueries reads the body of a request. It accepts all the queries or none.
//
//json:label http/queries
func parseQueries(body string) ([]bulkQuery, error) {
	const example = `send {"queries": [{"id": "a", "op": "list", "filter": {"runtimeStatus": "Failed"}}]}`
	var request struct {
		Queries []bulkQuery `json:"queries"`
	}
	dec := json.NewDecoder(strings.NewReader(cmp.Or(body, "{}")))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&request); err != nil {
		return nil, badRequest("the body does not fit: %.200s; %s", describeDecodeError(err), example)
	}
	if n := len(request.Queries); n == 0 || n > maxQueries {
		return nil, badRequest("the body has %d queries, and takes 1 to %d; %s", n, maxQueries, example)
	}
	usedIDs := map[string]bool{}
	for i := range request.Queries {
		q := &request.Queries[i]
		if err := limit.CheckName("the id of a query", q.ID); err != nil {
			return nil, err
		}
		if usedIDs[q.ID] {
			return nil, badRequest("two queries have the id %q; give each its own", q.ID)
		}
		usedIDs[q.ID] = true
		if err := q.prepare(); err != nil {
			return nil, badRequest("query %q: %v", q.ID, err)
		}
	}
	return request.Queries, nil
}

// describeDecodeError leaves out the names of Go types.
func describeDecodeError(err error) string {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Sprintf("%s cannot be this %s", cmp.Or(wrong.Field, "it"), wrong.Value)
	}
	return strings.TrimPrefix(err.Error(), "json: ")
}

// prepare checks a query, and sets its field query.
func (q *bulkQuery) prepare() error {
	if !q.isChange() && q.Op != "list" && q.Op != "export" {
		return fmt.Errorf("op is %.40q; use list, export, suspend, resume, rewind, restart, cancel, terminate or purge",
			q.Op)
	}
	if err := q.checkOptions(); err != nil {
		return err
	}
	filters, err := parseFilters(q.Filter)
	if err != nil {
		return err
	}
	query, canMatch, err := filters.filter()
	if err != nil {
		return err
	}
	if !canMatch {
		return errors.New("no instance has the status ContinuedAsNew; use Running")
	}
	if !query.Stalled {
		delete(filters, "stalled") // With false, this filter selects everything, and so does not count as one.
	}
	if q.isChange() && len(filters) == 0 && !q.All {
		return fmt.Errorf(`say what to %s: a filter, or "all": true`, q.Op)
	}
	q.query = query
	return nil
}

// checkOptions refuses an option that the query's op would ignore.
func (q *bulkQuery) checkOptions() error {
	switch {
	case q.History && q.Op != "export":
		return errors.New("history goes with export only")
	case q.Force && q.Op != "rewind":
		return errors.New("force goes with rewind only")
	case (q.Replace || q.Version != "") && q.Op != "restart":
		return errors.New("replace and version go with restart only")
	default:
		return nil
	}
}

// parseFilters turns the filter of a query into the parameters that the other routes take.
func parseFilters(filter map[string]json.RawMessage) (parameters, error) {
	filters := parameters{}
	for name, value := range filter {
		values, err := parameterValues(value)
		if err != nil {
			if _, isFilter := findName(filterNames, name); !isFilter {
				return nil, noSuchFilter(strings.ToLower(name))
			}
			return nil, fmt.Errorf("the filter's %.40s must be text", name)
		}
		filters.add(name, values)
	}
	return filters, filters.checkFilters()
}

// parameterValues reads an array of strings, a boolean or a string.
func parameterValues(value json.RawMessage) ([]string, error) {
	switch value[0] {
	case '[':
		var texts []string
		err := json.Unmarshal(value, &texts)
		return texts, err
	case 't', 'f':
		return []string{string(value)}, nil
	default:
		var text string
		err := json.Unmarshal(value, &text)
		return []string{text}, err
	}
}

// changedRow is the row of an instance that a query has changed.
//
//json:label http/changed-row
type changedRow struct {
	InstanceID string `json:"instanceId"`
	// NewInstanceID is that of a restart under a new ID.
	NewInstanceID string `json:"newInstanceId,omitzero"`
}

// runQuery sends the rows of a query, and returns their number.
func (s *Server) runQuery(ctx context.Context, q bulkQuery, out *stream) (count int, _ error) {
	if !q.isChange() {
		return s.runExport(ctx, q, out)
	}
	change := bulk.Change{
		Verb:      bulk.FindVerb(q.Op),
		Reason:    q.Reason,
		Recursive: q.Recursive,
		Force:     q.Force,
		Replace:   q.Replace,
		Version:   task.Version(q.Version),
	}
	return change.ApplyToAll(ctx, s.hub, q.query, bulk.Pass{
		DryRun:    q.DryRun,
		Token:     q.Token,
		OnChanged: func(id, newID string) { sendRow(out, q.ID, changedRow{id, newID}, nil) },
		OnRefused: func(r bulk.Refusal) {
			sendLine(out, controlLine{Query: q.ID, Refused: &streamRefusal{r.ID, r.Why}}, nil)
		},
	})
}

// runExport runs an export, or a list, which is an export without payloads.
func (s *Server) runExport(ctx context.Context, q bulkQuery, out *stream) (count int, _ error) {
	o := taskhub.ExportOptions{History: q.History, OmitPayloads: q.Op == "list", Token: q.Token}
	for e, err := range s.hub.Export(ctx, q.query, &o) {
		if err != nil {
			return count, err
		}
		sendRow(out, q.ID, view.Export(e.Instance, e.History, q.History, e.Damage), e.Token)
		count++
	}
	return count, nil
}

// lastLine returns the line that says how a query has ended.
func (s *Server) lastLine(ctx context.Context, q bulkQuery, count int, err error) controlLine {
	if err == nil {
		return controlLine{Query: q.ID, Done: &streamDone{count}}
	}
	failure := &streamFailure{Message: withCause(ctx, err).Error(), Count: count, Token: q.Token}
	if interrupted, ok := errors.AsType[*taskhub.Interrupted](err); ok {
		failure.Token = interrupted.Token
		if ctx.Err() == nil {
			s.log.Warn("a bulk query failed", zap.Error(err))
		}
	}
	return controlLine{Query: q.ID, Error: failure}
}
