-- Times are microseconds since 1970, UTC. Every table but history and seen names
-- its hub; those two name an instance's key.

CREATE TABLE hubs (
	-- Never reused, so a handle on a deleted hub cannot reach its successor.
	key             INTEGER PRIMARY KEY AUTOINCREMENT,
	name            TEXT NOT NULL UNIQUE COLLATE NOCASE,
	partitions      INTEGER NOT NULL,
	custom_tracking INTEGER NOT NULL,
	created         INTEGER NOT NULL,
	board           TEXT NOT NULL DEFAULT '', -- JSON: the maintenance jobs
	board_version   INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE leases (
	hub       INTEGER NOT NULL,
	partition INTEGER NOT NULL,
	version   INTEGER NOT NULL,
	lease     TEXT NOT NULL, -- JSON
	PRIMARY KEY (hub, partition)
) WITHOUT ROWID;

-- The app's lease, and those of the blob partition managers.
CREATE TABLE seats (
	hub  INTEGER NOT NULL,
	name TEXT NOT NULL,
	seat TEXT NOT NULL, -- JSON
	PRIMARY KEY (hub, name)
) WITHOUT ROWID;

CREATE TABLE instances (
	key     INTEGER PRIMARY KEY,
	hub     INTEGER NOT NULL,
	id      TEXT NOT NULL,
	version INTEGER NOT NULL, -- random, and new with each write
	name    TEXT NOT NULL,    -- name to tags repeat parts of head, for queries
	status  TEXT NOT NULL,
	stalled INTEGER NOT NULL,
	created INTEGER NOT NULL,
	tags    BLOB NOT NULL,    -- the digest of each, and of each ancestor, in eight bytes
	length  INTEGER NOT NULL,
	head    TEXT NOT NULL     -- JSON
);
CREATE UNIQUE INDEX instances_by_id ON instances (hub, id);
CREATE INDEX instances_by_age ON instances (hub, created);
CREATE INDEX instances_by_name ON instances (hub, name, created);
-- Most instances complete, so these two stay small. Entities are found by their IDs.
CREATE INDEX instances_by_status ON instances (hub, status, created) WHERE status <> 'Completed' AND unicode(id) <> 64;
CREATE INDEX stalled_instances ON instances (hub, created) WHERE stalled;

-- An index of instances.tags.
CREATE TABLE tags (
	hub     INTEGER NOT NULL,
	tag     INTEGER NOT NULL,
	created INTEGER NOT NULL,
	key     INTEGER NOT NULL,
	PRIMARY KEY (hub, tag, created, key)
) WITHOUT ROWID;

-- A row holds a run of events, most often one episode.
CREATE TABLE history (
	key    INTEGER PRIMARY KEY, -- instances.key << 24 | the position of its first event
	events TEXT NOT NULL        -- JSON Lines
);

CREATE TABLE seen (
	instance INTEGER NOT NULL,
	message  TEXT NOT NULL,
	stamp    INTEGER NOT NULL,
	PRIMARY KEY (instance, message)
) WITHOUT ROWID;

CREATE TABLE messages (
	key          INTEGER PRIMARY KEY, -- in order of sending, but reused
	nonce        INTEGER NOT NULL,    -- random; tells apart the messages that have had one key
	hub          INTEGER NOT NULL,
	queue        INTEGER NOT NULL,    -- the partition, or -1 for work items
	due          INTEGER NOT NULL,    -- 0 unless delayed, so no change of the clock hides or reorders it
	sent         INTEGER NOT NULL,
	reader       INTEGER NOT NULL,    -- who has locked it; if nobody, this and the next are -2^63
	locked_until INTEGER NOT NULL,
	deliveries   INTEGER NOT NULL,
	returned     INTEGER NOT NULL,    -- 1 if its delay is from a hand-back
	instance     TEXT NOT NULL,
	body         BLOB NOT NULL
);
CREATE INDEX messages_by_due ON messages (hub, queue, due);
CREATE INDEX delayed_by_instance ON messages (hub, instance) WHERE due > 0;

-- A blob is kept in parts, so that no statement needs much memory.
CREATE TABLE blobs (
	hub  INTEGER NOT NULL,
	name TEXT NOT NULL,
	part INTEGER NOT NULL,
	time INTEGER NOT NULL,
	data BLOB NOT NULL,
	UNIQUE (hub, name, part)
);
