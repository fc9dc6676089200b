package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/internal/storage"
)

// hubRow is the row of the table hub.
type hubRow struct {
	key   int64
	info  storage.Info
	fence string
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
		if err := createHub(ctx, pool, spec); err != nil {
			return hubRow{}, err
		}
	}
	hub, err := s.readHub(ctx, pool)
	if err == nil && !spec.PastFence {
		err = storage.CheckFence(hub.fence)
	}
	if err != nil {
		return hubRow{}, err
	}
	return hub, s.checkRights(ctx, pool)
}

// hasHubSQL reads the catalog itself, which needs no right, and shows what another session has just committed.
const hasHubSQL = "SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = $1::text AND tablename = 'hub')"

func (s schema) hasHub(ctx context.Context, pool *pgxpool.Pool) (exists bool, err error) {
	err = pool.QueryRow(ctx, hasHubSQL, string(s)).Scan(&exists)
	return exists, err
}

func createHub(ctx context.Context, pool *pgxpool.Pool, spec storage.Spec) error {
	return pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SELECT "+durableCommit+";"+createSQL(spec.Info, spec.Fence))
		return err
	})
}

func (s schema) readHub(ctx context.Context, pool *pgxpool.Pool) (hubRow, error) {
	const sql = "SELECT format, key, name, partitions, custom_tracking, created, fence FROM $hub.hub"
	var hub hubRow
	var format int
	info := &hub.info
	err := pool.QueryRow(ctx, s.in(sql)).
		Scan(&format, &hub.key, &info.Name, &info.Partitions, &info.CustomTracking, &info.CreatedAt, &hub.fence)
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
func (s schema) checkRights(ctx context.Context, pool *pgxpool.Pool) error {
	const sql = `SELECT current_user::text, privilege, name
		FROM unnest($1::text[]) name, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
		WHERE name <> 'hub' AND NOT has_table_privilege('$hub.' || name, privilege) LIMIT 1`
	var role, privilege, table string
	err := pool.QueryRow(ctx, s.in(sql), tables).Scan(&role, &privilege, &table)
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
	err := d.run(ctx, writing.large(),
		statement{sql: "DROP TABLE $hub." + strings.Join(tables, ", $hub.")},
		statement{sql: "DROP FUNCTION $hub.require_hub"},
		statement{sql: dropSchemaIfEmpty})
	if codeOf(err) == pgerrcode.InsufficientPrivilege {
		return fmt.Errorf("%w; connect as the role that has created the hub", serverError(err))
	}
	return err
}
