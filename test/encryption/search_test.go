package encryption

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/taskhub-go/durable/internal/testkit/world"
)

var (
	markerPattern = regexp.MustCompile(`SECRET_([a-z]+)_`)
	base64Run     = regexp.MustCompile(`[A-Za-z0-9+/_-]{24,}`)
	gzipStart     = []byte{0x1f, 0x8b, 0x08}
	toStandard    = map[rune]rune{'-': '+', '_': '/'}
)

// marker returns a text that a search finds, and that tells what kind of value has held it.
func marker(kind string) string { return "SECRET_" + kind + "_" }

// search adds the kinds of the markers in data to found. It also looks inside whatever is gzip or base64.
func search(data []byte, found map[string]bool) {
	for _, match := range markerPattern.FindAllSubmatch(data, -1) {
		found[string(match[1])] = true
	}
	for i := range data {
		if !bytes.HasPrefix(data[i:], gzipStart) {
			continue
		}
		if r, err := gzip.NewReader(bytes.NewReader(data[i:])); err == nil {
			expanded, _ := io.ReadAll(r) // What comes before an error counts too.
			search(expanded, found)
		}
	}
	for _, run := range base64Run.FindAll(data, -1) {
		search(decodeEitherBase64(run), found)
	}
}

func decodeEitherBase64(run []byte) []byte {
	run = bytes.Map(func(r rune) rune {
		if standard, differs := toStandard[r]; differs {
			return standard
		}
		return r
	}, run)
	decoded, _ := base64.RawStdEncoding.AppendDecode(nil, run) // What comes before an error counts too.
	return decoded
}

// bytesOfFiles returns all that the files of a SQLite store hold, with their free pages and their log.
func bytesOfFiles(t testing.TB, path string) (all []byte) {
	names, _ := filepath.Glob(path + "*") // The pattern is valid.
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, data...)
	}
	return all
}

// bytesOfTables returns all the rows of a database in binary form.
func bytesOfTables(w *world.World, pool *pgxpool.Pool) []byte {
	const listTables = `SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
		WHERE schemaname NOT IN ('pg_catalog', 'information_schema')`
	rows, _ := pool.Query(w.Ctx(), listTables) // The rows have the error too.
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	w.OK(err)
	conn, err := pool.Acquire(w.Ctx())
	w.OK(err)
	defer conn.Release()
	var all bytes.Buffer
	for _, table := range tables {
		_, err := conn.Conn().PgConn().CopyTo(w.Ctx(), &all, "COPY (SELECT * FROM "+table+") TO STDOUT (FORMAT binary)")
		w.OK(err)
	}
	return all.Bytes()
}
