package postgres

import (
	"context"
	"fmt"
)

const (
	fsyncWarning = "the server runs with fsync=off, so a power cut can lose or corrupt the hub; turn that on"

	// oldSnapshot is how many transactions a snapshot must be behind to be worth a warning.
	oldSnapshot = 20_000
)

// oldestSnapshotSQL finds what keeps the server from removing deleted rows. Each receive walks over those rows.
const oldestSnapshotSQL = `SELECT holder, behind FROM (
		SELECT format('process %s (role %s, application %L)', pid, usename, application_name) AS holder,
			greatest(age(backend_xmin), age(backend_xid)) AS behind
		FROM pg_catalog.pg_stat_activity
		WHERE usename IS NOT NULL AND (datname = current_database() OR datname IS NULL)
		UNION ALL SELECT format('the replication slot %s', slot_name), age(xmin) FROM pg_catalog.pg_replication_slots
		UNION ALL SELECT format('the prepared transaction %L', gid), age(transaction) FROM pg_catalog.pg_prepared_xacts
	) holders WHERE behind >= $1::int ORDER BY behind DESC LIMIT 1`

// Warnings implements [storage.Database].
func (d *db) Warnings(ctx context.Context) ([]string, error) {
	type settings struct{ fsync, autovacuum bool }
	type snapshot struct {
		holder string
		behind int
	}
	var set []settings
	var oldest []snapshot
	err := d.run(ctx, scanning,
		into(&set, query("SELECT current_setting('fsync')::bool, current_setting('autovacuum')::bool"),
			func(s *settings) []any { return []any{&s.fsync, &s.autovacuum} }),
		into(&oldest, query(oldestSnapshotSQL, oldSnapshot),
			func(s *snapshot) []any { return []any{&s.holder, &s.behind} }))
	if err != nil {
		return nil, err
	}

	var warnings []string
	if !set[0].fsync {
		warnings = append(warnings, fsyncWarning)
	}
	if !set[0].autovacuum {
		warnings = append(warnings, "the server runs with autovacuum=off, so the queues get ever slower; turn that on")
	}
	for _, s := range oldest {
		warnings = append(warnings, fmt.Sprintf("%s holds a snapshot that is %d transactions old, "+
			"so deleted messages stay in the queues and slow them; end that transaction", s.holder, s.behind))
	}
	return warnings, nil
}
