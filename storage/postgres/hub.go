package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/internal/storage"
)

// hubRow is the row of the table hub.
type hubRow struct {
	key  int64
	info storage.Info
}

// findOrCreateHub runs no DDL if the hub exists, and so needs no right to create anything.
func findOrCreateHub(ctx context.Context, pool *pgxpool.Pool, spec storage.Spec) (hubRow, error) {
	ctx, cancel := context.WithTimeout(ctx, largeCallTimeout)
	defer cancel()
	s := schemaOf(spec.Name)
	exists, err := s.hasHub(ctx, pool)
	if err != nil {
		return hubRow{}, err
	}
	if !exists && !spec.Create {
		return hubRow{}, storage.ErrNoHub
	}
	if !exists {
		readCommitted := pgx.TxOptions{IsoLevel: pgx.ReadCommitted}
		err := pgx.BeginTxFunc(ctx, pool, readCommitted, func(tx pgx.Tx) error { return createHub(ctx, tx, spec.Info) })
		if err != nil {
			return hubRow{}, err
		}
	}
	hub, err := s.readHub(ctx, pool)
	if err != nil {
		return hubRow{}, err
	}
	return hub, s.checkRights(ctx, pool)
}

// rowQuerier is a pool or a transaction.
type rowQuerier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// hasHubSQL reads the catalog itself, which needs no right, and shows what another session has just committed.
const hasHubSQL = "SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = $1::text AND tablename = 'hub')"

func (s schema) hasHub(ctx context.Context, q rowQuerier) (exists bool, err error) {
	err = q.QueryRow(ctx, hasHubSQL, string(s)).Scan(&exists)
	return exists, err
}

// createHub does nothing if another process has created the hub meanwhile.
func createHub(ctx context.Context, tx pgx.Tx, info storage.Info) error {
	const (
		lock      = "SELECT pg_advisory_xact_lock(hashtextextended($1::text, 0)), " + durableCommit
		hasSchema = "SELECT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = $1::text)"
	)
	s := schemaOf(info.Name)
	if _, err := tx.Exec(ctx, lock, string(s)); err != nil {
		return err
	}
	exists, err := s.hasHub(ctx, tx)
	if err != nil || exists {
		return err
	}

	// CREATE SCHEMA IF NOT EXISTS would need a right on the database even if an administrator has made the schema.
	if err := tx.QueryRow(ctx, hasSchema, string(s)).Scan(&exists); err != nil {
		return err
	}
	script := createSQL(info)
	if !exists {
		script = s.in("CREATE SCHEMA $hub;\n") + script
	}
	_, err = tx.Exec(ctx, script)
	return err
}

func (s schema) readHub(ctx context.Context, q rowQuerier) (hubRow, error) {
	const sql = "SELECT format, key, name, partitions, custom_tracking, created FROM $hub.hub"
	var hub hubRow
	var format int
	info := &hub.info
	err := q.QueryRow(ctx, s.in(sql)).
		Scan(&format, &hub.key, &info.Name, &info.Partitions, &info.CustomTracking, &info.CreatedAt)
	if err != nil {
		return hubRow{}, fmt.Errorf("read the table %s.hub: %w", s, err)
	}
	if format > formatVersion {
		return hubRow{}, errLaterFormat
	}
	info.CreatedAt = info.CreatedAt.UTC()
	return hub, nil
}

// checkRights names a missing right at once. A worker would otherwise retry its first such write for ever.
func (s schema) checkRights(ctx context.Context, q rowQuerier) error {
	const sql = `SELECT current_user::text, privilege, name
		FROM unnest($1::text[]) name, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
		WHERE name <> 'hub' AND NOT has_table_privilege('$hub.' || name, privilege) LIMIT 1`
	var role, privilege, table string
	err := q.QueryRow(ctx, s.in(sql), tables).Scan(&role, &privilege, &table)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("permission denied: the role %s lacks %s on %s.%s; %s", role, privilege, s, table, rightsRemedy)
}

// deleteHub drops only what the hub has made. It fails rather than drop a view that a user has built on that.
func (d *db) deleteHub(ctx context.Context) error {
	const dropSchemaIfEmpty = `DO $$ BEGIN DROP SCHEMA $hub;
		EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN NULL; END $$`
	return d.run(ctx, writing.within(largeCallTimeout),
		statement{sql: "DROP TABLE $hub." + strings.Join(tables, ", $hub.")},
		statement{sql: "DROP FUNCTION $hub.require_hub"},
		statement{sql: dropSchemaIfEmpty})
}
