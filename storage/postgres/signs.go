package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/taskhub-go/durable/internal/storage"
)

// A worker's sign of life is a document that names an advisory lock. The session that listens for notifications holds
// that lock, so a sign needs no connection of its own, and the server ends the lock when the connection ends. A restart
// or a failover ends every lock at once, so a document counts only on the run of the server on which it was written.

// signKind is the kind of such a document. Its revision is the key of the advisory lock.
const signKind = "sign"

// partitionOf returns what a sign's document has in the column "partition", which with the kind is its key. It names no
// partition of the hub. If two signs ever share it, only one of them is listed.
func partitionOf(sign storage.Sign) int32 { return int32(sign) }

// processToken tells this process from an earlier one with the same ID, as in a container that has been restarted.
var processToken = rand.Int64()

// processSpace names the set of processes that this one can see: on Linux, its PID namespace since the machine's start.
// Linux gives a namespace's number to another only after all its processes have ended. Other systems have neither file.
func processSpace() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return strings.TrimSpace(string(boot)) + " " + namespace
}

// signDocument says where a worker runs.
//
//json:label stored/postgres-sign
type signDocument struct {
	Sign          storage.Sign `json:"sign"`
	ServerStarted time.Time    `json:"serverStarted"`
	Host          string       `json:"host"`
	// Address is how the worker reaches the database.
	Address      string `json:"address"`
	ProcessSpace string `json:"processSpace"`
	ProcessID    int    `json:"processId"`
	ProcessToken int64  `json:"processToken"`
}

// heldLock is an advisory lock that the listening session holds.
type heldLock struct {
	key           int64
	serverStarted time.Time
}

type signs struct {
	*db
	host, address, processSpace string
	// lockKey is random, and so meets no lock of the user's. Only the listener's goroutine uses it.
	lockKey int64
	// held is nil while no session holds the lock.
	held atomic.Pointer[heldLock]
}

// newSigns takes the settings of the connection that listens.
func newSigns(d *db, listener *pgx.ConnConfig) *signs {
	host, _ := os.Hostname() // A worker whose host has no name is never found missing.
	return &signs{db: d, host: host, address: locationOf(listener), processSpace: processSpace(), lockKey: rand.Int64()}
}

// holdOn has a session take the lock. The caller calls release when the session has ended. If the lock cannot be had,
// the handle's workers show no sign until the next session.
func (s *signs) holdOn(ctx context.Context, conn *pgx.Conn) (release func()) {
	// The server must not end the session of a worker that is frozen.
	const sql = `SELECT pg_try_advisory_lock($1::bigint), pg_postmaster_start_time(),
		set_config('idle_session_timeout', '0', false)`
	ctx, cancel := context.WithTimeout(ctx, listenerPing)
	defer cancel()
	// The key stays the same if it can, which makes the signs good again at once. But the server may not have noticed
	// yet that the earlier session has ended.
	for _, key := range []int64{s.lockKey, rand.Int64()} {
		lock := heldLock{key: key}
		var taken bool
		err := conn.QueryRow(ctx, sql, key).Scan(&taken, &lock.serverStarted, nil)
		if err == nil && taken {
			s.lockKey = key
			s.held.Store(&lock)
			break
		}
	}
	return func() { s.held.Store(nil) }
}

func (s *signs) Show(ctx context.Context, sign storage.Sign) error {
	const sql = `INSERT INTO $hub.documents (kind, partition, revision, body)
		VALUES ($1::text, $2::int, $3::bigint, $4::bytea)
		ON CONFLICT (kind, partition) DO UPDATE SET revision = excluded.revision, body = excluded.body`
	lock := s.held.Load()
	if lock == nil {
		return s.Remove(ctx, sign)
	}
	body, err := json.Marshal(signDocument{
		Sign:          sign,
		ServerStarted: lock.serverStarted,
		Host:          s.host,
		Address:       s.address,
		ProcessSpace:  s.processSpace,
		ProcessID:     os.Getpid(),
		ProcessToken:  processToken,
	})
	if err != nil {
		return err
	}
	return s.run(ctx, writing.onReserved(), query(sql, signKind, partitionOf(sign), lock.key, body))
}

// signRow is a document, and what the server says of it.
type signRow struct {
	body          []byte
	isFree        bool
	serverStarted time.Time
}

func (r *signRow) columns() []any { return []any{&r.body, &r.isFree, &r.serverStarted} }

// List tries shared locks, so that two processes that look at once do not take each other for the worker.
func (s *signs) List(ctx context.Context) (map[storage.Sign]storage.SignState, error) {
	const sql = `SELECT body, pg_try_advisory_xact_lock_shared(revision), pg_postmaster_start_time()
		FROM $hub.documents WHERE kind = $1::text`
	found, err := collect(ctx, s.db, reading.onReserved(), query(sql, signKind), (*signRow).columns)
	if err != nil {
		return nil, err
	}
	states := map[storage.Sign]storage.SignState{}
	for _, row := range found {
		var doc signDocument
		if err := json.Unmarshal(row.body, &doc); err == nil && doc.Sign > 0 {
			states[doc.Sign] = s.stateOf(doc, row)
		}
	}
	return states, nil
}

func (s *signs) stateOf(doc signDocument, row signRow) storage.SignState {
	isFromHere := s.host != "" && doc.Host == s.host && doc.Address == s.address && doc.ProcessSpace == s.processSpace
	switch {
	case !doc.ServerStarted.Equal(row.serverStarted):
		return storage.Outdated
	case !row.isFree:
		return storage.Alive
	case isFromHere && !doc.processExists():
		return storage.Missing
	default:
		return storage.Disconnected
	}
}

// processExists is for a document from this process space. If another process has the ID by now, that only costs time.
func (doc signDocument) processExists() bool {
	if doc.ProcessID == os.Getpid() {
		return doc.ProcessToken == processToken
	}
	process, err := os.FindProcess(doc.ProcessID)
	if err != nil {
		return errors.Is(err, os.ErrPermission) // Only Windows fails here.
	}
	defer func() { _ = process.Release() }()
	// The signal zero is never delivered.
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

func (s *signs) Remove(ctx context.Context, sign storage.Sign) error {
	const sql = "DELETE FROM $hub.documents WHERE kind = $1::text AND partition = $2::int"
	return s.run(ctx, writing.onReserved(), query(sql, signKind, partitionOf(sign)))
}

func (s *signs) EndLocks(ctx context.Context, sign storage.Sign) error {
	const sql = `UPDATE $hub.messages SET locked_until = 'epoch'
		WHERE queue + 0 < 0 AND reader BETWEEN $1::bigint AND $2::bigint`
	lowest, highest := sign.Readers()
	return s.run(ctx, writing.large(), query(sql, lowest, highest))
}
