-- IDs and names are bytea, which compares byte for byte and holds any text, whatever
-- the encoding and the locale of the database. JSON is bytea too, since jsonb would change it.
--
-- Heads and messages are written again and again. Their toast_tuple_target keeps a row that fits a page
-- as it is, where the server would compress it or move it to another table at each write.

-- This table has one row. Every later format keeps its columns.
CREATE TABLE $hub.hub (
	format          int NOT NULL,
	key             bigint NOT NULL, -- random, so a handle on a deleted hub cannot reach its successor
	name            text NOT NULL,
	partitions      int NOT NULL,
	custom_tracking boolean NOT NULL,
	created         timestamptz NOT NULL,
	fence           text NOT NULL    -- JSON while the hub is moved, and on the source afterwards; otherwise empty
);

-- Every transaction begins with a call of this function, and so fails whole if it is for another hub.
-- A read fails too on a server that is no longer the primary, since what it would find may be out of date.
CREATE FUNCTION $hub.require_hub(wanted_key bigint, known_format int, past_fence boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	stored_format int;
	stored_fence text;
BEGIN
	SELECT format, fence INTO stored_format, stored_fence FROM $hub.hub WHERE key = wanted_key;
	IF current_setting('transaction_read_only')::boolean THEN
		RAISE 'the server accepts no writes' USING ERRCODE = 'read_only_sql_transaction';
	ELSIF stored_format IS NULL THEN
		RAISE 'the hub was deleted and created again' USING ERRCODE = 'TH001';
	ELSIF stored_format > known_format THEN
		RAISE 'the hub has the format of a later release' USING ERRCODE = 'TH002';
	ELSIF stored_fence <> '' AND NOT past_fence THEN
		RAISE 'the hub has moved, or is being moved' USING ERRCODE = 'TH003', DETAIL = stored_fence;
	END IF;
END $$;

-- The leases of each kind and the board of the maintenance jobs, whose rows are made with the hub,
-- and the workers' signs of life.
CREATE TABLE $hub.documents (
	kind      text NOT NULL,
	partition int NOT NULL,
	revision  bigint NOT NULL DEFAULT 0, -- random, and new with each write
	body      bytea NOT NULL DEFAULT '{}',
	PRIMARY KEY (kind, partition)
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- The columns created, finished, stalled, name, status and tags repeat parts of the head, for queries.
CREATE TABLE $hub.instances (
	revision bigint NOT NULL,   -- random, and new with each write
	created  bigint NOT NULL,   -- in microseconds since 1970
	finished bigint NOT NULL,   -- in the same unit; 0 unless it is an orchestration that has finished
	position bigint NOT NULL DEFAULT 0, -- in the order of completions; 0 until a reader gives it one
	length   int NOT NULL,
	entity   boolean NOT NULL,
	stalled  boolean NOT NULL,
	id       bytea PRIMARY KEY,
	name     bytea NOT NULL,
	status   text NOT NULL,
	tags     bigint[] NOT NULL, -- the digest of each tag, and of each ancestor
	head     bytea NOT NULL     -- JSON
) WITH (fillfactor = 70, toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.05);
-- Entities are found by their IDs. Most instances complete, so the last three indexes stay small.
CREATE INDEX instances_by_age ON $hub.instances (created, id) WHERE NOT entity;
CREATE INDEX instances_by_name ON $hub.instances (name, created) WHERE NOT entity;
CREATE INDEX instances_by_status ON $hub.instances (status, created) WHERE status <> 'Completed' AND NOT entity;
CREATE INDEX stalled_instances ON $hub.instances (created) WHERE stalled;
CREATE INDEX instances_by_tag ON $hub.instances USING gin (tags) WHERE tags <> '{}';
CREATE INDEX instances_without_position ON $hub.instances (finished) WHERE finished <> 0 AND position = 0;
CREATE INDEX instances_by_completion ON $hub.instances (position, id) WHERE position <> 0;

-- This table has one row, which says how far the order of completions is settled.
CREATE TABLE $hub.horizon (
	series        bigint NOT NULL,
	last_position bigint NOT NULL
);
INSERT INTO $hub.horizon VALUES ((random() * 1e18)::bigint + 1, 0);

-- A row holds a run of events, most often one episode.
CREATE TABLE $hub.history (
	position int NOT NULL,   -- that of the first event
	instance bytea NOT NULL,
	events   bytea NOT NULL, -- JSON Lines
	PRIMARY KEY (instance, position)
);

CREATE TABLE $hub.seen (
	stamp    bigint NOT NULL, -- in microseconds since 1970
	instance bytea NOT NULL,
	message  bytea NOT NULL,
	PRIMARY KEY (instance, message)
);

-- No index has a column that locking a message changes, so locking writes to no index.
CREATE TABLE $hub.messages (
	key          bigint PRIMARY KEY,                  -- chosen by the sender
	position     bigint GENERATED ALWAYS AS IDENTITY, -- in order of sending
	due          timestamptz NOT NULL, -- 'epoch' unless delayed, so no change of the clock hides or reorders it
	sent         timestamptz NOT NULL,
	locked_until timestamptz NOT NULL, -- 'epoch' unless locked
	reader       bigint,               -- who has locked it
	queue        bigint NOT NULL,      -- the partition, -1 for work items, or less for those of a named queue
	turn         bigint NOT NULL DEFAULT 0, -- the place of a work item in its line
	priority     int NOT NULL,
	deliveries   int NOT NULL,
	waited       boolean NOT NULL,     -- it is a work item that was not sent under a lock
	returned     boolean NOT NULL DEFAULT false, -- its delay is from a release
	queue_name   text NOT NULL,
	activity     bytea NOT NULL,
	group_name   bytea NOT NULL,
	instance     bytea NOT NULL,
	body         bytea NOT NULL
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
	autovacuum_vacuum_cost_limit = 1000, vacuum_truncate = false, toast_tuple_target = 8160);
CREATE INDEX messages_in_order ON $hub.messages (queue, due, position);
CREATE INDEX messages_by_instance ON $hub.messages (instance, position)
	WHERE instance <> '' AND (due > 'epoch' OR waited);
CREATE INDEX returned_messages ON $hub.messages (queue, due) WHERE returned;
-- A statement that has "queue + 0" cannot use messages_in_order, and so must use one of these three.
CREATE INDEX work_items_in_line ON $hub.messages ((queue + 0), activity, priority DESC, turn, position)
	WHERE queue + 0 < 0;
CREATE INDEX messages_by_group ON $hub.messages (group_name, turn, due, position) WHERE group_name <> '';
CREATE INDEX urgent_messages ON $hub.messages ((queue + 0), priority DESC, position)
	WHERE queue + 0 >= 0 AND priority > 0;

CREATE TABLE $hub.blobs (
	written timestamptz NOT NULL,
	name    bytea PRIMARY KEY,
	data    bytea NOT NULL
);
ALTER TABLE $hub.blobs ALTER data SET STORAGE EXTERNAL; -- A blob is compressed already.

-- The results of activities that have committed writes of their own.
CREATE TABLE $hub.results (
	item     bigint NOT NULL, -- the key of the activity's message
	instance bytea NOT NULL,
	key      bytea NOT NULL,  -- the activity's idempotency key
	result   bytea,           -- JSON; null while the activity runs
	PRIMARY KEY (instance, key)
);
