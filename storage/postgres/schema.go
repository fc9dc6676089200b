package postgres

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
)

// formatVersion is that of every hub, since no release has stored format version 1 in PostgreSQL.
const formatVersion = storage.LatestFormat

var errLaterFormat = &storage.FormatError{Cause: "the hub is in the format of a later release"}

//go:embed schema.sql
var tablesSQL string

// tables lists the tables of schema.sql.
var tables = []string{"hub", "documents", "instances", "horizon", "history", "seen", "messages", "blobs", "results"}

// schema is the name of a hub's schema. Its prefix keeps a hub from ever taking a schema of the user's, such as public.
// A hub's name has only letters and digits, so the name needs no quotes.
type schema string

func schemaOf(hubName string) schema { return schema("taskhub_" + strings.ToLower(hubName)) }

// in returns SQL with the schema in place of $hub.
func (s schema) in(sql string) string { return strings.ReplaceAll(sql, "$hub", string(s)) }

// createFrame makes a hub unless it exists. It makes the schema only if that is missing, since even CREATE SCHEMA IF
// NOT EXISTS needs a right on the database. The lock lets many processes run it at once, at READ COMMITTED.
const createFrame = `DO $create$ BEGIN
PERFORM pg_advisory_xact_lock(hashtextextended('$hub', 0));
IF EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = '$hub' AND tablename = 'hub') THEN
	RETURN;
END IF;
IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = '$hub') THEN
	CREATE SCHEMA $hub;
END IF;

%s
END $create$;
`

// createSQL returns the statement that makes a hub unless it exists.
func createSQL(info storage.Info, fence storage.Fence) string {
	const rows = `
INSERT INTO $hub.hub VALUES (%[1]d, (random() * 1e18)::bigint, '%[2]s', %[3]d, %[4]t, %[5]s, %[9]s);
INSERT INTO $hub.documents (kind, partition) VALUES ('%[6]s', 0), ('%[7]s', 0);
INSERT INTO $hub.documents (kind, partition)
	SELECT kind, partition FROM unnest('{%[8]s}'::text[]) kind, generate_series(0, %[3]d - 1) partition;
`
	created := "now()"
	if !info.CreatedAt.IsZero() {
		created = "'" + info.CreatedAt.UTC().Format(time.RFC3339Nano) + "'"
	}
	perPartition := strings.Join(append([]string{leaseKind}, partitionLeaseKinds...), ",")
	firstRows := fmt.Sprintf(rows, formatVersion, info.Name, info.Partitions, info.CustomTracking, created,
		boardKind, storage.AppLease, perPartition, fenceSQL(fence))
	return schemaOf(info.Name).in(fmt.Sprintf(createFrame, tablesSQL+firstRows))
}

// SetupSQL returns a script with which an administrator creates a hub, for a role that may create nothing itself. Of
// the options it takes Name, Partitions, and whether there is a Tracking store. Unless role is empty, the script also
// grants that role all that a worker or a client needs. On a hub that exists, it only grants.
func SetupSQL(options *taskhub.Options, role string) (string, error) {
	var o taskhub.Options
	if options != nil {
		o = *options
	}
	info := storage.Info{
		Name:           cmp.Or(o.Name, storage.DefaultName),
		Partitions:     cmp.Or(o.Partitions, storage.DefaultPartitions),
		CustomTracking: o.Tracking != nil,
	}
	if err := errors.Join(limit.CheckHub(info.Name, info.Partitions), limit.CheckOptional("role", role)); err != nil {
		return "", err
	}
	script := readCommitted + ";\n" + createSQL(info, storage.Fence{})
	if role != "" {
		script += fmt.Sprintf(schemaOf(info.Name).in(grantsSQL), pgx.Identifier{role}.Sanitize())
	}
	return script + "COMMIT;\n", nil
}

const grantsSQL = `
GRANT USAGE ON SCHEMA $hub TO %[1]s;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA $hub TO %[1]s;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA $hub TO %[1]s;
`
