-- A file gets these on the first listing by completion. No statement here reads many rows, so none holds up
-- other writes. The triggers also serve the writes of an earlier release.

ALTER TABLE hubs ADD COLUMN series        INTEGER NOT NULL DEFAULT 0;
ALTER TABLE hubs ADD COLUMN last_position INTEGER NOT NULL DEFAULT 0;

-- The column finished is storage.FinishTime in SQL. A head has that time in the form 2006-01-02T15:04:05.999999Z.
CREATE VIEW finished_orchestrations AS
SELECT key, hub, id, status, max(1, coalesce(
		unixepoch(substr(time, 1, 19)) * 1000000 + substr(rtrim(substr(time, 21), 'Z') || '000000', 1, 6),
		created)) AS finished
	FROM (SELECT *, iif(json_valid(head), head ->> '$.instance.finishedAt', NULL) AS time FROM instances)
	WHERE status IN ('Completed', 'Failed', 'Terminated', 'Canceled') AND unicode(id) <> 64;

-- This table is a copy of that view, with a position for each row.
CREATE TABLE completions (
	key      INTEGER PRIMARY KEY, -- that of the instance
	hub      INTEGER NOT NULL,
	id       TEXT NOT NULL,
	status   TEXT NOT NULL,
	finished INTEGER NOT NULL,
	position INTEGER NOT NULL     -- 0 until a reader gives it one
);
CREATE INDEX completions_in_order ON completions (hub, position, id);

-- This table has one row. The instances whose keys are at most last_key have still to be copied.
CREATE TABLE completions_to_copy (last_key INTEGER NOT NULL);
INSERT INTO completions_to_copy SELECT coalesce(max(key), 0) FROM instances;

CREATE TRIGGER completion_on_insert AFTER INSERT ON instances WHEN NEW.status NOT IN ('Pending', 'Running') BEGIN
	INSERT INTO completions SELECT *, 0 FROM finished_orchestrations WHERE key = NEW.key;
END;

CREATE TRIGGER completion_on_update AFTER UPDATE OF head ON instances
	WHEN OLD.status NOT IN ('Pending', 'Running') OR NEW.status NOT IN ('Pending', 'Running')
BEGIN
	DELETE FROM completions WHERE key = NEW.key
		AND finished IS NOT (SELECT finished FROM finished_orchestrations WHERE key = NEW.key);
	INSERT INTO completions SELECT *, 0 FROM finished_orchestrations WHERE key = NEW.key ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER completion_on_delete AFTER DELETE ON instances BEGIN
	DELETE FROM completions WHERE key = OLD.key;
END;
