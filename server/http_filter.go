package server

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// filterNames are the parameters that select instances.
var filterNames = []string{
	"createdTimeFrom", "createdTimeTo", "runtimeStatus", "instanceIdPrefix", "name", "tag", "stalled", "cause",
}

// commonNames are the parameters that every route takes.
var commonNames = []string{"taskHub", "connection", "code"}

// filter returns the query that the filters stand for. It reports false if they can select nothing.
func (p parameters) filter() (q tracking.Query, canMatch bool, err error) {
	q.IDPrefix = p.text("instanceIdPrefix")
	q.Name = p.text("name")
	q.Cause = p.text("cause")
	q.Statuses, canMatch, err = p.statuses()
	if err != nil {
		return q, false, err
	}
	q.Since, q.Until, err = p.timeRange("createdTimeFrom", "createdTimeTo")
	if err != nil {
		return q, false, err
	}
	// Replies show whole seconds, so a range that ends on one takes in all of that second.
	if !q.Until.IsZero() && q.Until.Nanosecond() == 0 {
		q.Until = q.Until.Add(time.Second - time.Nanosecond)
	}
	q.Tags, err = p.tags()
	if err != nil {
		return q, false, err
	}
	if p.text("stalled") != "" {
		q.Stalled, err = p.strictFlag("stalled")
	}
	return q, canMatch, err
}

// statuses reads runtimeStatus. It reports false if that names only ContinuedAsNew, which no instance has.
func (p parameters) statuses() (statuses []history.Status, canMatch bool, _ error) {
	namesContinued := false
	for name := range strings.SplitSeq(strings.Join(p.all("runtimeStatus"), ","), ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}
		if strings.EqualFold(name, string(history.ContinuedAsNew)) {
			namesContinued = true
			continue
		}
		status, err := limit.ParseStatus(name)
		if err != nil {
			return nil, false, err
		}
		statuses = append(statuses, status)
	}
	return statuses, len(statuses) > 0 || !namesContinued, nil
}

// checkFilters is for a request that must not select more than was meant. It refuses any parameter that is neither a
// filter nor one of the others. It also refuses an empty filter, which is most likely a variable that was never set.
func (p parameters) checkFilters(others ...string) error {
	isBlank := func(value string) bool { return strings.Trim(value, ", ") == "" }
	for _, given := range slices.Sorted(maps.Keys(p)) {
		if _, isOther := findName(others, given); isOther {
			continue
		}
		name, isFilter := findName(filterNames, given)
		values := p[given]
		takesSeveral := name == "runtimeStatus" || name == "tag"
		switch {
		case !isFilter:
			return noSuchFilter(given)
		case len(values) == 0 || slices.ContainsFunc(values, isBlank):
			return badRequest("%s is empty; give it a value, or leave it out", name)
		case len(values) > 1 && !takesSeveral:
			return badRequest("%s has several values; give one, and make a query for each", name)
		}
	}
	return nil
}

// findName looks for a name in any case, and returns it as the list has it.
func findName(names []string, given string) (string, bool) {
	for _, name := range names {
		if strings.EqualFold(name, given) {
			return name, true
		}
	}
	return "", false
}

func noSuchFilter(name string) error {
	return badRequest("%.40q is no filter; use %s", name, strings.Join(filterNames, ", "))
}
