package postgres

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

// A listing goes from the newest instance to the oldest, or by ID if it has a prefix. The server's planner chooses the
// index, from its statistics. Each page has a snapshot of its own.

// conditions is a WHERE clause in the making.
type conditions struct {
	all  []string
	args []any
}

// add takes a condition with a ? for each argument.
func (c *conditions) add(condition string, args ...any) {
	for _, arg := range args {
		c.args = append(c.args, arg)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(c.args)), 1)
	}
	c.all = append(c.all, condition)
}

// conditionsOf is Query.Matches as far as the columns go.
func conditionsOf(q tracking.Query) conditions {
	var c conditions
	maySelectEntities := ids.IsEntity(q.IDPrefix) || q.Stalled
	if !maySelectEntities {
		c.add("NOT entity")
	}
	if q.IDPrefix != "" {
		c.add("id >= ?::bytea AND id < ?::bytea", []byte(q.IDPrefix), []byte(sqlstore.AfterPrefix(q.IDPrefix)))
	}
	if q.Stalled {
		c.add("stalled")
	} else if q.IDPrefix == "@" {
		c.add("(id < ?::bytea OR id >= ?::bytea)", []byte(ids.HubPrefix), []byte(sqlstore.AfterPrefix(ids.HubPrefix)))
	}
	if q.Name != "" {
		c.add("name = ?::bytea", []byte(q.Name))
	}
	if len(q.Statuses) == 1 {
		c.add("status = ?::text", string(q.Statuses[0])) // Only in this form is the index read in order.
	} else if len(q.Statuses) > 1 {
		c.add("status = ANY (?::text[])", statusNames(q.Statuses))
	}
	if tags := sqlstore.DigestsOfQuery(q); len(tags) > 0 {
		c.add("tags <> '{}' AND tags @> ?::bigint[]", tags.Numbers())
	}
	if !q.Since.IsZero() {
		c.add("created >= ?::bigint", q.Since.UnixMicro())
	}
	if !q.Until.IsZero() {
		c.add("created <= ?::bigint", q.Until.UnixMicro())
	}
	return c
}

func statusNames(statuses []history.Status) []string {
	names := make([]string, len(statuses))
	for i, status := range statuses {
		names[i] = string(status)
	}
	return names
}

// listingSQL takes the conditions, the order, the most rows, and the size at which the page ends. It gives the number
// of rows before that size is applied, so that the caller can tell whether more may follow.
const listingSQL = `SELECT revision, length, head, id, name, status, created, found FROM (
		SELECT *, count(*) OVER () AS found, sum(length(head)) OVER (ORDER BY %[2]s) - length(head) AS bytes_before
		FROM (SELECT * FROM $hub.instances WHERE %[1]s ORDER BY %[2]s LIMIT %[3]d) page
	) sized WHERE bytes_before < %[4]d ORDER BY %[2]s`

// listingStatement returns the statement for the page after a cursor.
func listingStatement(q tracking.Query, after sqlstore.Cursor, limit int) statement {
	c := conditionsOf(q)
	order := "created DESC, id DESC"
	if q.IDPrefix != "" {
		order = "id"
		c.add("id > ?::bytea", []byte(after.ID))
	} else if after.HasOrder() {
		c.add("created <= ?::bigint", after.Created)
		c.add("(created < ?::bigint OR id < ?::bytea)", after.Created, []byte(after.ID))
	}
	return query(fmt.Sprintf(listingSQL, strings.Join(c.all, " AND "), order, limit, sqlstore.PageBytes), c.args...)
}

// listedRow is a row of listingSQL.
type listedRow struct {
	revision       revision
	head, id, name []byte
	status         string
	created        int64
	found          int
}

func (r *listedRow) columns() []any {
	return []any{&r.revision.number, &r.revision.length, &r.head, &r.id, &r.name, &r.status, &r.created, &r.found}
}

func (d instances) Rows(ctx context.Context, q tracking.Query, token string, limit int) (tracking.Page, error) {
	after, err := sqlstore.ParseCursor(token)
	if err != nil {
		return tracking.Page{}, err
	}
	found, err := scan(ctx, d.db, listingStatement(q, after, limit), (*listedRow).columns)
	if err != nil || len(found) == 0 {
		return tracking.Page{}, err
	}

	heads := make([]sqlstore.Listed, len(found))
	for i, r := range found {
		heads[i] = sqlstore.Listed{
			Head:    sqlstore.Head{Revision: r.revision.text(), JSON: r.head},
			ID:      string(r.id),
			Name:    string(r.name),
			Status:  r.status,
			Created: r.created,
		}
	}
	page := tracking.Page{Rows: sqlstore.MatchingRows(q, heads)}
	last := found[len(found)-1]
	if last.found == limit || last.found > len(found) {
		page.Next = sqlstore.Cursor{ID: string(last.id), Created: last.created}.Token()
	}
	return page, nil
}

// CountByStatus can read indexes only. It finds the completed orchestrations by subtraction, since they are in no index
// of their own. Counters would be quicker to read, but every start and end would have to lock them.
func (d instances) CountByStatus(ctx context.Context) (storage.StatusCounts, error) {
	const sql = `SELECT 'all', count(*) FROM $hub.instances WHERE NOT entity
		UNION ALL SELECT 'stalled', count(*) FROM $hub.instances WHERE stalled
		UNION ALL SELECT status, count(*) FROM $hub.instances WHERE status <> 'Completed' AND NOT entity
			GROUP BY status`
	type count struct {
		of string
		n  int
	}
	found, err := scan(ctx, d.db, query(sql), func(c *count) []any { return []any{&c.of, &c.n} })
	if err != nil {
		return storage.StatusCounts{}, err
	}

	counts := storage.StatusCounts{ByStatus: map[history.Status]int{}}
	for _, status := range limit.Statuses {
		counts.ByStatus[status] = 0
	}
	for _, c := range found {
		switch c.of {
		case "all":
			counts.ByStatus[history.Completed] += c.n
		case "stalled":
			counts.Stalled = c.n
		case "": // These IDs are only reserved.
			counts.ByStatus[history.Completed] -= c.n
		default:
			counts.ByStatus[history.Completed] -= c.n
			counts.ByStatus[history.Status(c.of)] = c.n
		}
	}
	return counts, nil
}
