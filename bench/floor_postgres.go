package main

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/workload"
)

// postgresFloor is [floor] on PostgreSQL. It commits the writes that wait in one round trip, with a statement for each
// table. It makes none of taskhub's checks, and takes no lock.
type postgresFloor struct {
	conn    *pgx.Conn
	turns   chan floorTurn
	ended   chan struct{}
	lastKey atomic.Int64
}

// floorTurn is the writes of one commit. Turn 0 has the start too.
type floorTurn struct {
	id     []byte
	turn   int32
	status string
	// consumed and sent are the keys of messages, or zero.
	consumed, sent int64
	done           chan error
}

func openPostgresFloor(ctx context.Context, url string) (workload.Engine, func() error, error) {
	// Opening a hub creates the schema.
	_, closeHub, err := openPostgresHub(ctx, url)
	if err != nil {
		return nil, nil, err
	}
	if err := closeHub(); err != nil {
		return nil, nil, err
	}
	const settings = "&search_path=taskhub_taskhub&plan_cache_mode=force_generic_plan&enable_seqscan=off" +
		"&enable_bitmapscan=off"
	conn, err := pgx.Connect(ctx, url+settings)
	if err != nil {
		return nil, nil, err
	}
	f := &postgresFloor{conn: conn, turns: make(chan floorTurn, 1024), ended: make(chan struct{})}
	go f.commitTurns(ctx)
	end := func() error {
		close(f.turns)
		<-f.ended
		return conn.Close(ctx)
	}
	return f, end, nil
}

func (f *postgresFloor) commitTurns(ctx context.Context) {
	defer close(f.ended)
	for first := range f.turns {
		runtime.Gosched() // The chains that are ready to run may add their turns.
		group := []floorTurn{first}
		for len(f.turns) > 0 {
			group = append(group, <-f.turns)
		}
		err := f.conn.SendBatch(ctx, floorBatch(group)).Close()
		for _, t := range group {
			t.done <- err
		}
	}
}

const (
	insertFloorHeads = `INSERT INTO instances SELECT 1, $3, 0, 0, 0, false, false, id, 'Chain', 'Running', '{}', $2
		FROM unnest($1::bytea[]) id`
	updateFloorHeads = `UPDATE instances i SET revision = revision + 1, length = turn, status = new.status, head = $4,
			finished = CASE new.status WHEN 'Completed' THEN created ELSE 0 END
		FROM unnest($1::bytea[], $2::int[], $3::text[]) new (id, turn, status) WHERE i.id = ANY (ARRAY[new.id])`
	insertFloorHistory  = `INSERT INTO history SELECT turn, id, $3 FROM unnest($1::bytea[], $2::int[]) new (id, turn)`
	deleteFloorMessages = `DELETE FROM messages WHERE key = ANY ($1::bigint[])`
	insertFloorMessages = `INSERT INTO messages (key, due, sent, locked_until, reader, queue, deliveries, waited,
			priority, queue_name, activity, group_name, instance, body)
		SELECT key, 'epoch', now(), now(), 1, -1, 1, false, 0, '', 'Step', '', '', $2 FROM unnest($1::bigint[]) key`
)

func floorBatch(group []floorTurn) *pgx.Batch {
	var all, started, advanced [][]byte
	var allTurns, turns []int32
	var statuses []string
	var consumed, sent []int64
	for _, t := range group {
		all = append(all, t.id)
		allTurns = append(allTurns, t.turn)
		if t.turn == 0 {
			started = append(started, t.id)
		} else {
			advanced = append(advanced, t.id)
			turns = append(turns, t.turn)
			statuses = append(statuses, t.status)
			consumed = append(consumed, t.consumed)
		}
		if t.sent != 0 {
			sent = append(sent, t.sent)
		}
	}
	batch := new(pgx.Batch)
	if len(started) > 0 {
		batch.Queue(insertFloorHeads, started, []byte(head), time.Now().UnixMicro())
	}
	if len(advanced) > 0 {
		batch.Queue(updateFloorHeads, advanced, turns, statuses, []byte(head))
		batch.Queue(deleteFloorMessages, consumed)
	}
	batch.Queue(insertFloorHistory, all, allTurns, []byte(episode))
	if len(sent) > 0 {
		batch.Queue(insertFloorMessages, sent, []byte(message))
	}
	return batch
}

// Chain makes one commit for each turn. A chain has one more turn than it has steps.
func (f *postgresFloor) Chain(_ context.Context, steps int) (int, error) {
	t := floorTurn{id: []byte(ids.NewOrdered()), status: "Running", done: make(chan error, 1)}
	for t.turn = 0; t.turn <= int32(steps); t.turn++ {
		t.consumed = t.sent
		t.sent = f.lastKey.Add(1)
		if t.turn == int32(steps) {
			t.status = "Completed"
			t.sent = 0
		}
		f.turns <- t
		if err := <-t.done; err != nil {
			return steps, err
		}
	}
	return steps, nil
}

func (*postgresFloor) FanOut(context.Context, int) (int, error) { return 0, errors.ErrUnsupported }
