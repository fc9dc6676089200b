package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// SQLite's planner cannot know whether a name, status or tag is rare, and that decides which index is quick. So a query
// that could use several indexes counts the first entries of each, and walks the shortest.

const (
	// shortIndex is the most entries that are counted. Fewer are also few enough to be sorted by ID.
	shortIndex = 4000
	// maxTagsCounted is how many of a query's tags are considered as its index.
	maxTagsCounted = 8
)

// indexScan is the part of one index that holds every row of a query, and maybe others.
type indexScan struct {
	table string
	// ranges are conditions that each select a run of entries. In all but byID, a run is in the order of creation.
	ranges []string
	// tag is the digest to look for, if the table is that of tags.
	tag int64
}

const tagsTable = "tags"

func instancesIndex(name string, ranges ...string) indexScan {
	return indexScan{table: "instances INDEXED BY " + name, ranges: ranges}
}

var (
	byAge = instancesIndex("instances_by_age", inTime)
	byID  = instancesIndex("instances_by_id", inPrefix)
)

// The parameters in these conditions, and in all statements of a search, are those of search.bind.
const (
	inTime       = " AND created BETWEEN ?2 AND ?3"
	inPrefix     = " AND id >= ?8 AND id < ?9 AND id <> ?10"
	beforeCursor = " AND (created < ?5 OR key < ?6)"
)

// bind binds all ten parameters, of which a statement uses only some.
func (s search) bind(query *statement, index indexScan) *statement {
	until := s.until
	if !s.isOrderedByID() {
		until = min(until, s.from.Created)
	}
	return query.ignoringExtra().
		int(s.hub).                                                                   // ?1
		int(s.since, until).                                                          // ?2 and ?3
		int(index.tag).                                                               // ?4
		int(s.from.Created, s.from.Key).                                              // ?5 and ?6
		text(s.Name).                                                                 // ?7
		text(max(s.IDPrefix, s.from.ID), sqlstore.AfterPrefix(s.IDPrefix), s.from.ID) // ?8 to ?10
}

// hasStatus repeats the condition of instances_by_status, as SQLite needs in order to use that index. 64 is @.
func hasStatus(status history.Status) string {
	return " AND status <> 'Completed' AND unicode(id) <> 64 AND status = '" + string(status) + "'"
}

// usableIndexes returns at least one index. The likeliest to be short comes first.
func (s search) usableIndexes() []indexScan {
	var usable []indexScan
	if s.isOrderedByID() {
		usable = append(usable, byID)
	}
	if s.Stalled {
		usable = append(usable, instancesIndex("stalled_instances", " AND stalled"+inTime))
	}
	if ranges := s.statusRanges(); len(ranges) > 0 {
		usable = append(usable, instancesIndex("instances_by_status", ranges...))
	}
	tags := s.tags.Numbers()
	for _, tag := range tags[:min(len(tags), maxTagsCounted)] {
		usable = append(usable, indexScan{table: tagsTable, ranges: []string{" AND tag = ?4" + inTime}, tag: tag})
	}
	if s.Name != "" {
		usable = append(usable, instancesIndex("instances_by_name", " AND name = ?7"+inTime))
	}
	// Every index above but byID is already narrowed by the bounds on time.
	boundsTime := !s.Since.IsZero() || !s.Until.IsZero()
	if len(usable) == 0 || (s.isOrderedByID() && boundsTime) {
		usable = append(usable, byAge)
	}
	return usable
}

// statusRanges returns none if the query may select what instances_by_status leaves out: entities, and completed
// instances.
func (s search) statusRanges() []string {
	maySelectEntities := s.Stalled || ids.IsEntity(s.IDPrefix)
	if maySelectEntities || slices.Contains(s.Statuses, history.Completed) {
		return nil
	}
	var ranges []string
	for _, status := range limit.Statuses { // Only known statuses get into the SQL.
		if slices.Contains(s.Statuses, status) {
			ranges = append(ranges, hasStatus(status)+inTime)
		}
	}
	return ranges
}

// chooseIndex returns the index with the fewest entries, or the first if none is known to be short.
func (s search) chooseIndex(c *conn) (_ indexScan, short bool, _ error) {
	usable := s.usableIndexes()
	best := usable[0]
	if len(usable) == 1 {
		return best, false, nil
	}
	fewest := int64(shortIndex)
	for _, index := range usable {
		sql := fmt.Sprintf("SELECT count(*) FROM (%s LIMIT %d)", index.selectRanges("1", index.table, ""), shortIndex)
		n, err := s.bind(c.query(sql), index).number()
		if err != nil {
			return indexScan{}, false, err
		}
		if n < fewest {
			best = index
			fewest = n
		}
	}
	return best, fewest < shortIndex, nil
}

// selectRanges returns the union of one SELECT for each range.
func (index indexScan) selectRanges(columns, from, conditions string) string {
	parts := make([]string, len(index.ranges))
	for i, r := range index.ranges {
		parts[i] = "SELECT " + columns + " FROM " + from + " WHERE hub = ?1" + r + conditions
	}
	return strings.Join(parts, " UNION ALL ")
}

// listingSQL returns the statement that lists the rows of an index in the order of the search.
func (s search) listingSQL(index indexScan) string {
	from := index.table
	if from == tagsTable {
		from += " CROSS JOIN instances NOT INDEXED USING (hub, created, key)"
	}
	// Otherwise the records of many schedules would fill page after page with nothing.
	wanted := " AND substr(id, 1, 2) <> '" + ids.HubPrefix + "'"
	if s.Stalled || ids.IsHubRecord(s.IDPrefix) {
		wanted = ""
	}
	switch {
	case index.table == byID.table:
		return index.selectRanges(listedColumns, from, wanted) + " ORDER BY id"
	case s.isOrderedByID():
		return index.selectRanges(listedColumns, from, wanted+inPrefix) + " ORDER BY id"
	default:
		return index.selectRanges(listedColumns, from, wanted+beforeCursor) + " ORDER BY created DESC, key DESC"
	}
}
