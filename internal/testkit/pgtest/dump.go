package pgtest

import (
	"bytes"
	"os/exec"
	"regexp"

	"github.com/taskhub-go/durable/internal/testkit/outside"
)

// incidental matches the lines of a dump that depend on the version of pg_dump, or that only psql understands.
var incidental = regexp.MustCompile(`(?m)^(--.*|SET .*|SELECT pg_catalog\.set_config.*|\\.*|)\n`)

// Dump returns the hubs of the database as plain SQL, which [Database.Exec] loads on any supported server.
func (d *Database) Dump() []byte {
	d.t.Helper()
	cmd := exec.Command(d.Server.Program("pg_dump"), "--dbname="+d.URL(), "--schema=taskhub_*",
		"--inserts", "--no-owner", "--no-privileges", "--encoding=UTF8")
	// In the escape format JSON stays readable, and no value holds the end of a line.
	cmd.Env = []string{"PGOPTIONS=-c bytea_output=escape -c timezone=UTC"}
	var complaint bytes.Buffer
	cmd.Stderr = &complaint
	var dump []byte
	var err error
	outside.Do(func() { dump, err = cmd.Output() })
	if err != nil {
		d.t.Fatalf("pg_dump: %v\n%s", err, &complaint)
	}
	return incidental.ReplaceAll(dump, nil)
}
