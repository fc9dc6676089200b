-- Every file gets these on its first opening, after schema.sql. The release that knows
-- only format version 1 works beside them: it leaves the columns at their defaults.

ALTER TABLE messages ADD COLUMN priority   INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN turn       INTEGER NOT NULL DEFAULT 0; -- the place of a work item in its line
ALTER TABLE messages ADD COLUMN activity   TEXT NOT NULL DEFAULT '';
ALTER TABLE messages ADD COLUMN group_name TEXT;                       -- null if that release has sent it
ALTER TABLE messages ADD COLUMN queue_name TEXT NOT NULL DEFAULT '';   -- that of a queue below -1

CREATE INDEX work_items_in_line ON messages (hub, queue, activity, priority DESC, turn) WHERE queue < 0;

-- Most messages are written under a lock, and never enter these three.
CREATE INDEX messages_by_group ON messages (hub, queue, group_name, turn, due) WHERE group_name IS NOT '';
CREATE INDEX urgent_messages ON messages (hub, queue, priority DESC) WHERE queue >= 0 AND priority > 0;
CREATE INDEX undelivered_by_instance ON messages (hub, instance) WHERE queue < 0 AND deliveries = 0;
