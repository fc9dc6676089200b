package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The routes that read and purge instances.

const tokenHeader = "x-ms-continuation-token"

//json:label http/instance-status
type instanceStatus struct {
	view.Instance
	HistoryEvents []historyEvent `json:"historyEvents,omitzero"`
	// Damage says why an instance in a list has no payloads.
	Damage string `json:"damage,omitzero"`
}

func describe(x *exchange, in tracking.Instance) instanceStatus {
	v := view.Of(in)
	v.CreatedTime, v.LastUpdatedTime = v.CreatedTime.Truncate(time.Second), v.LastUpdatedTime.Truncate(time.Second)
	if !x.flag("showInput", true) {
		v.Input = nil
	}
	if in.Status == history.Terminated {
		// An SDK's reason is JSON.
		v.Output = replay.Embed(in.Output)
		if in.Output.Text() == "" {
			v.Output = nil
		}
	}
	return instanceStatus{Instance: v}
}

func replyStatus(x *exchange, v instanceStatus) {
	code := http.StatusOK
	if v.RuntimeStatus.Live() {
		code = http.StatusAccepted
		x.w.Header().Set("Location", strings.TrimSuffix(x.url(x.URL.EscapedPath())+"?"+x.URL.RawQuery, "?"))
		x.w.Header().Set("Retry-After", "5")
	} else if v.RuntimeStatus == history.Failed && x.flag("returnInternalServerErrorOnFailure", false) {
		code = http.StatusInternalServerError
	}
	reply(x, code, v)
}

func (s *Server) show(x *exchange) error {
	in, err := s.hub.Status(x.Context(), x.args[0], nil)
	v := describe(x, in)
	if err == nil && x.flag("showHistory", false) && in.Status != history.Pending {
		shown := historyFlags{input: x.flag("showInput", true), output: x.flag("showHistoryOutput", false)}
		v.HistoryEvents, err = shown.fold(s.hub.History(x.Context(), in.ID, nil))
	}
	if err == nil && x.flag("showWaitingFor", false) {
		v.WaitingFor, err = s.hub.Explain(x.Context(), in.ID, nil)
	}
	if err == nil {
		replyStatus(x, v)
	}
	return err
}

// filters are the parameters that select instances.
var filters = []string{"createdTimeFrom", "createdTimeTo", "runtimeStatus", "instanceIdPrefix", "name", "tag", "stalled"}

// common are the parameters that every route takes.
var common = []string{"taskHub", "connection", "code"}

// filter reports false if it can select nothing.
func (p parameters) filter() (q tracking.Query, possible bool, err error) {
	q = tracking.Query{IDPrefix: p.text("instanceIdPrefix"), Name: p.text("name"), Stalled: p.flag("stalled", false)}
	var errs [4]error
	q.Since, errs[0] = p.moment("createdTimeFrom")
	q.Until, errs[1] = p.moment("createdTimeTo")
	if !q.Until.IsZero() && q.Until.Nanosecond() == 0 {
		q.Until = q.Until.Add(time.Second - 1) // so that it takes in what is shown as created then
	}
	q.Tags, errs[2] = p.tags()
	if given := p.text("stalled"); given != "" && q.Stalled != p.flag("stalled", true) {
		errs[3] = badRequest(fmt.Sprintf("stalled is %.40q; use true or false", given))
	}
	named := false
	for name := range strings.SplitSeq(strings.Join(p.all("runtimeStatus"), ","), ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}
		named = true
		if !strings.EqualFold(name, string(history.ContinuedAsNew)) { // which no instance is
			status, unknown := limit.ParseStatus(name)
			q.Statuses, err = append(q.Statuses, status), cmp.Or(err, unknown)
		}
	}
	return q, !named || len(q.Statuses) > 0, cmp.Or(err, cmp.Or(errs[:]...))
}

// onlyFilters refuses a parameter that is neither a filter nor one of the others, and an empty filter.
// That is more likely a variable that was never set than a wish to select more.
func (p parameters) onlyFilters(others ...string) error {
	for _, name := range slices.Sorted(maps.Keys(p)) {
		is := func(known string) bool { return strings.EqualFold(known, name) }
		blank := func(v string) bool { return strings.Trim(v, ", ") == "" }
		if i := slices.IndexFunc(filters, is); i < 0 && !slices.ContainsFunc(others, is) {
			return badRequest(fmt.Sprintf("%.40q is no filter; use %s", name, strings.Join(filters, ", ")))
		} else if i >= 0 && (len(p[name]) == 0 || slices.ContainsFunc(p[name], blank)) {
			return badRequest(filters[i] + " is empty; give it a value, or leave it out")
		} else if i >= 0 && len(p[name]) > 1 && !is("runtimeStatus") && !is("tag") {
			return badRequest(filters[i] + " has several values; give one, and make a query for each")
		}
	}
	return nil
}

func (p parameters) tags() (map[string]string, error) { return words.ParseTags("tag", p.all("tag")) }

// replyPage answers with one page, each instance in the form that show gives it.
// The damage is empty unless the instance's payloads cannot be read.
func replyPage[T any](s *Server, x *exchange, l listing, show func(in tracking.Instance, damage string) T) error {
	top, _ := x.number("top")
	l.token, l.size = x.Header.Get(tokenHeader), int(top)
	page, err := s.page(x.Context(), l)
	if err != nil {
		return err
	}
	items := make([]T, len(page.Instances))
	for i, in := range page.Instances {
		damage := ""
		if err := page.Damage[in.ID]; err != nil {
			damage = err.Error()
		}
		items[i] = show(in, damage)
	}
	if page.Next != "" {
		x.w.Header()[tokenHeader] = []string{page.Next} // in lower case, as scripts grep for it
	}
	reply(x, http.StatusOK, items)
	return nil
}

func (s *Server) list(x *exchange) error {
	q, possible, err := x.filter()
	if err != nil {
		return err
	} else if !possible {
		reply(x, http.StatusOK, []instanceStatus{})
		return nil
	}
	return replyPage(s, x, listing{query: q, payloads: true}, func(in tracking.Instance, damage string) instanceStatus {
		status := describe(x, in)
		status.Damage = damage
		return status
	})
}

//json:label http/purged
type purged struct {
	Count int `json:"instancesDeleted"`
}

func (s *Server) purgeOne(x *exchange) error {
	recursive, err := x.strictFlag("recursive")
	if err != nil {
		return err
	}
	var p purged
	o := taskhub.PurgeOptions{Recursive: recursive, EntityState: true, OnPurged: func(string) { p.Count++ }}
	err = s.hub.Purge(x.Context(), x.args[0], &o)
	if err == nil || (ids.IsEntity(x.args[0]) && errors.Is(err, taskhub.ErrNotFound)) {
		reply(x, http.StatusOK, p)
		return nil
	}
	return err
}

func (s *Server) purgeMany(x *exchange) error {
	q, possible, err := x.filter()
	if err := cmp.Or(x.onlyFilters(common...), err); err != nil {
		return err
	} else if q.Since.IsZero() {
		reply(x, http.StatusBadRequest, "createdTimeFrom is missing; give the time from which to purge. "+howToPurgeAll)
		return nil
	}
	named := len(q.Statuses) > 0
	q.Statuses = slices.DeleteFunc(q.Statuses, history.Status.Live)
	if !possible || (named && len(q.Statuses) == 0) {
		return taskhub.ErrNotFound
	}
	count, err := s.hub.PurgeAll(x.Context(), q, nil)
	if err != nil {
		return err
	} else if count == 0 {
		return taskhub.ErrNotFound
	}
	reply(x, http.StatusOK, purged{count})
	return nil
}
