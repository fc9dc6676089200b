package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// SQLite's planner cannot know whether a name, status or tag is rare, and that decides
// which index is quick. So a query with a choice counts the first entries of each.

// few is the most entries that are counted, and that are worth sorting by ID.
const few = 4000

// way is an index that holds every row of a query.
type way struct {
	table string
	// ranges are conditions that select parts of it. Each part is in the order of creation.
	ranges []string
	tag    int64
}

// The parameters of every statement are those of search.bind.
const (
	inTime   = " AND created BETWEEN ?2 AND ?3"
	inPrefix = " AND id >= ?8 AND id < ?9 AND id <> ?10"
	older    = " AND (created < ?5 OR key < ?6)"
)

func (s search) bind(st *statement, w way) *statement {
	until := s.until
	if !s.byID() {
		until = min(until, s.from.Created)
	}
	return st.lenient().int(s.hub, s.since, until, w.tag, s.from.Created, s.from.Key).
		text(s.Name, max(s.IDPrefix, s.from.ID), afterPrefix(s.IDPrefix), s.from.ID)
}

func index(name string, ranges ...string) way {
	return way{table: "instances INDEXED BY " + name, ranges: ranges}
}

// hasStatus repeats the condition of instances_by_status, as SQLite needs in order to use that. 64 is @.
func hasStatus(status history.Status) string {
	return " AND status <> 'Completed' AND unicode(id) <> 64 AND status = '" + string(status) + "'"
}

var byAge, byID = index("instances_by_age", inTime), index("instances_by_id", inPrefix)

// ways returns those of a search, the likeliest to be short first.
func (s search) ways() (ways []way) {
	if s.byID() {
		ways = append(ways, byID)
	}
	if s.Stalled {
		ways = append(ways, index("stalled_instances", " AND stalled"+inTime))
	}
	var statuses []string
	for _, status := range limit.Statuses {
		if slices.Contains(s.Statuses, status) {
			statuses = append(statuses, hasStatus(status)+inTime)
		}
	}
	if len(statuses) > 0 && !slices.Contains(s.Statuses, history.Completed) && !s.Stalled && !ids.IsEntity(s.IDPrefix) {
		ways = append(ways, index("instances_by_status", statuses...))
	}
	for _, tag := range s.tags[:min(len(s.tags), 8*8)].numbers() {
		ways = append(ways, way{"tags", []string{" AND tag = ?4" + inTime}, tag})
	}
	if s.Name != "" {
		ways = append(ways, index("instances_by_name", " AND name = ?7"+inTime))
	}
	if len(ways) == 0 || (s.byID() && (!s.Since.IsZero() || !s.Until.IsZero())) {
		ways = append(ways, byAge)
	}
	return ways
}

// choose returns the way with the fewest entries, or the first if none is known to be short.
func (s search) choose(c *conn, ways []way) (_ way, short bool, _ error) {
	best, fewest := ways[0], int64(few)
	for i := 0; i < len(ways) && len(ways) > 1; i++ {
		w := ways[i]
		n, err := s.bind(c.query(fmt.Sprintf("SELECT count(*) FROM (%s LIMIT %d)", w.union("1", w.table, ""), few)), w).number()
		if err != nil {
			return way{}, false, err
		} else if n < fewest {
			best, fewest = w, n
		}
	}
	return best, fewest < few, nil
}

func (w way) union(columns, from, conditions string) string {
	parts := make([]string, len(w.ranges))
	for i, r := range w.ranges {
		parts[i] = "SELECT " + columns + " FROM " + from + " WHERE hub = ?1" + r + conditions
	}
	return strings.Join(parts, " UNION ALL ")
}

// rows returns the statement that lists a way's rows in the order of the search.
func (s search) rows(w way) string {
	from := w.table
	if from == "tags" {
		from += " CROSS JOIN instances NOT INDEXED USING (hub, created, key)"
	}
	switch {
	case w.table == byID.table:
		return w.union(rowColumns, from, "") + " ORDER BY id"
	case s.byID():
		return w.union(rowColumns, from, inPrefix) + " ORDER BY id"
	default:
		return w.union(rowColumns, from, older) + " ORDER BY created DESC, key DESC"
	}
}
