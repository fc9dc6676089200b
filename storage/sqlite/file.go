package sqlite

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/internal/storage"
)

const applicationID = 0x54487562 // "THub"

var (
	//go:embed schema.sql
	schema string
	//go:embed additions.sql
	additions string
)

var errNotTaskhub = errors.New("the file is not a taskhub database, and was left as it is; choose another path")

// openFile returns a connection for writing to a file that is a taskhub database, or was empty.
func openFile(ctx context.Context, path string, create bool) (*conn, error) {
	if err := refuseNetworkFileSystem(path); err != nil {
		return nil, err
	}
	if err := inspect(path, create); err != nil {
		return nil, err
	}
	c, err := connect(ctx, path)
	if err != nil {
		return nil, err
	}
	if err := retryWhileBusy(ctx, nil, func() error { return prepare(c, create) }); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

// prepare gives an empty file its schema, and sets the connection up. The schema is written before the log is turned
// on, so the header in the file itself says whose the file is.
func prepare(c *conn, create bool) error {
	if err := c.exec("PRAGMA synchronous = FULL"); err != nil {
		return err
	}
	if err := c.exec("PRAGMA secure_delete = ON"); err != nil { // See erase.go.
		return err
	}
	empty, err := identify(c)
	if err != nil {
		return err
	}
	if empty {
		if !create {
			return fmt.Errorf("the file is empty, so the %w", storage.ErrNoHub)
		}
		if err := createSchema(c); err != nil {
			return err
		}
	}
	if err := turnOnLog(c); err != nil {
		return err
	}
	if err := addToSchema(c); err != nil {
		return err
	}
	return c.exec(`
		PRAGMA wal_autocheckpoint = 4000;
		PRAGMA journal_size_limit = 33554432;
		PRAGMA cache_size = -4096; -- A larger cache is slower, since most commits scan it.
		PRAGMA user_version; -- This read opens the log's index.`)
}

func turnOnLog(c *conn) error {
	mode, err := only(c.query("PRAGMA journal_mode = WAL"), func(r row) string { return r.text(0) })
	if err != nil {
		return err
	}
	if mode != "wal" {
		return errors.New("SQLite has no write-ahead log on this operating system; use another store")
	}
	return nil
}

// createSchema is one transaction, so that no header without the application ID is ever on disk.
func createSchema(c *conn) error {
	return c.transaction(beginRead, func() error {
		// Compaction needs this setting, which must be the file's first write.
		if err := c.exec("PRAGMA auto_vacuum = INCREMENTAL"); err != nil {
			return err
		}
		// Another process may have created the schema meanwhile.
		if empty, err := identify(c); err != nil || !empty {
			return err
		}
		if err := c.exec(schema); err != nil {
			return err
		}
		const mark = "PRAGMA application_id = %d; PRAGMA user_version = %d"
		return c.exec(fmt.Sprintf(mark, applicationID, storage.FirstFormat))
	})
}

// addition is a change to the schema that an earlier release ignores. CountAdded finds something once it is made.
type addition struct{ countAdded, sql string }

// addToSchema makes the additions that the file has not had.
func addToSchema(c *conn) error {
	for _, a := range []addition{
		{"SELECT count(*) FROM sqlite_schema WHERE name = 'work_items_in_line'", additions},
		{
			"SELECT count(*) FROM pragma_table_info('hubs') WHERE name = 'fence'",
			"ALTER TABLE hubs ADD COLUMN fence TEXT NOT NULL DEFAULT ''", // The column holds JSON; see fence.go.
		},
	} {
		if err := a.makeIfMissing(c); err != nil {
			return err
		}
	}
	return nil
}

// makeIfMissing takes the write lock only if it has to.
func (a addition) makeIfMissing(c *conn) error {
	added, err := c.query(a.countAdded).number()
	if err != nil || added > 0 {
		return err
	}
	return c.transaction(beginWrite, func() error {
		// Another process may have made the addition meanwhile.
		added, err := c.query(a.countAdded).number()
		if err != nil || added > 0 {
			return err
		}
		return c.exec(a.sql)
	})
}

// identify checks the format as SQLite sees it, the log included. An empty file passes.
func identify(c *conn) (empty bool, err error) {
	const sql = `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`
	err = c.query(sql).each(func(r row) error {
		application := r.int(0)
		hasSchema := r.int(2) > 0
		empty = application == 0 && !hasSchema
		if empty {
			return nil
		}
		return checkFormat(application, r.int(1))
	})
	return empty, err
}

func checkFormat(application, version int64) error {
	if application != applicationID {
		return errNotTaskhub
	}
	return checkVersion(version)
}
