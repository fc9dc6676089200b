package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The route that runs queries on many instances. Their replies share one stream; see http_stream.go.

const (
	// maxQueries is for one request, and maxStreamed for the server. Each holds a page of instances.
	maxQueries, maxStreamed = 16, 64
)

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
	Reason    string `json:"reason"`

	query tracking.Query
}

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
		if q.changes() && !q.DryRun && s.readOnly != nil {
			return s.readOnly
		} else if err := s.streamed.take(); err != nil {
			return err
		}
		defer s.streamed.free()
	}
	ctx, done := s.untilClosed(x.Context())
	defer done()
	out := openStream(x.w, done)
	defer out.close()
	var running sync.WaitGroup
	defer running.Wait()
	for _, q := range queries {
		running.Go(func() {
			count, err := s.runQuery(ctx, q, out.feed(q.ID))
			out.end(q.ID, count, s.failureOf(ctx, q, err))
		})
	}
	return nil
}

// parseQueries accepts all of them or none.
//
//json:label http/queries
func parseQueries(body string) ([]bulkQuery, error) {
	const form = `send {"queries": [{"id": "a", "op": "list", "filter": {"runtimeStatus": "Failed"}}]}`
	var request struct {
		Queries []bulkQuery `json:"queries"`
	}
	dec := json.NewDecoder(strings.NewReader(cmp.Or(body, "{}")))
	dec.DisallowUnknownFields()
	if err := dec.Decode(&request); err != nil {
		problem := strings.TrimPrefix(err.Error(), "json: ")
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			problem = fmt.Sprintf("%s cannot be this %s", cmp.Or(wrong.Field, "it"), wrong.Value)
		}
		return nil, badRequest(fmt.Sprintf("the body does not fit: %.200s; %s", problem, form))
	} else if n := len(request.Queries); n == 0 || n > maxQueries {
		return nil, badRequest(fmt.Sprintf("the body has %d queries, and takes 1 to %d; %s", n, maxQueries, form))
	}
	for i := range request.Queries {
		q := &request.Queries[i]
		if err := limit.CheckName("the id of a query", q.ID); err != nil {
			return nil, err
		} else if slices.ContainsFunc(request.Queries[:i], func(other bulkQuery) bool { return other.ID == q.ID }) {
			return nil, badRequest(fmt.Sprintf("two queries have the id %q; give each its own", q.ID))
		} else if err := q.check(); err != nil {
			return nil, badRequest(fmt.Sprintf("query %q: %v", q.ID, err))
		}
	}
	return request.Queries, nil
}

func (q *bulkQuery) changes() bool { return q.Op == "purge" || q.Op == "terminate" }

// check also fills in the query.
func (q *bulkQuery) check() (err error) {
	changes := q.changes()
	switch {
	case !changes && q.Op != "list" && q.Op != "export":
		return fmt.Errorf("op is %.40q; use list, export, purge or terminate", q.Op)
	case q.History && q.Op != "export":
		return errors.New("history goes with export only")
	}
	given := parameters{}
	for name, value := range q.Filter {
		key := strings.ToLower(name)
		values, err := texts(value)
		given[key] = append(given[key], values...)
		if err != nil {
			return cmp.Or(parameters{key: {"x"}}.onlyFilters(), fmt.Errorf("the filter's %.40s must be text", name))
		}
	}
	if err := given.onlyFilters(); err != nil {
		return err
	}
	var possible bool
	q.query, possible, err = given.filter()
	if err == nil && !possible {
		err = errors.New("no instance has the status ContinuedAsNew; use Running")
	}
	if !q.query.Stalled && err == nil {
		delete(given, "stalled") // false selects nothing less
	}
	if changes && len(given) == 0 && !q.All {
		return fmt.Errorf(`say what to %s: a filter, or "all": true`, q.Op)
	}
	return err
}

// texts reads a JSON value as the values of a parameter.
func texts(value json.RawMessage) (all []string, err error) {
	switch value[0] {
	case '[':
		err = json.Unmarshal(value, &all)
	case 't', 'f':
		all = []string{string(value)}
	default:
		all = make([]string, 1)
		err = json.Unmarshal(value, &all[0])
	}
	return all, err
}

//json:label http/changed-row
type changedRow struct {
	InstanceID string `json:"instanceId"`
}

func (s *Server) runQuery(ctx context.Context, q bulkQuery, out *feed) (count int, _ error) {
	changed := func(id string) { send(out, changedRow{id}, nil) }
	switch q.Op {
	case "purge":
		return s.hub.PurgeAll(ctx, q.query, &taskhub.PurgeAllOptions{DryRun: q.DryRun, Recursive: q.Recursive, Token: q.Token, OnPurged: changed})
	case "terminate":
		return s.hub.TerminateAll(ctx, q.query, q.Reason, &taskhub.TerminateAllOptions{DryRun: q.DryRun, Recursive: q.Recursive, Token: q.Token, OnTerminated: changed})
	}
	for e, err := range s.hub.Export(ctx, q.query, &taskhub.ExportOptions{History: q.History, OmitPayloads: q.Op == "list", Token: q.Token}) {
		if err != nil {
			return count, err
		}
		send(out, view.Export(e.Instance, e.History, q.History, e.Damage), e.Token)
		count++
	}
	return count, nil
}

// failureOf returns nil for a query that is done.
func (s *Server) failureOf(ctx context.Context, q bulkQuery, err error) *streamFailure {
	if err == nil {
		return nil
	}
	f := &streamFailure{Message: cmp.Or(context.Cause(ctx), err).Error(), Token: q.Token}
	if stopped, ok := errors.AsType[*taskhub.Interrupted](err); ok {
		f.Token = stopped.Token
		if ctx.Err() == nil {
			s.log.Warn("a bulk query failed", zap.Error(err))
		}
	}
	return f
}
