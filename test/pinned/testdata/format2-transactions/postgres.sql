CREATE SCHEMA taskhub_pinned;
CREATE FUNCTION taskhub_pinned.require_hub(wanted_key bigint, known_format integer, past_fence boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
	stored_format int;
	stored_fence text;
BEGIN
	SELECT format, fence INTO stored_format, stored_fence FROM taskhub_pinned.hub WHERE key = wanted_key;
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
CREATE TABLE taskhub_pinned.blobs (
    written timestamp with time zone NOT NULL,
    name bytea NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY taskhub_pinned.blobs ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE taskhub_pinned.documents (
    kind text NOT NULL,
    partition integer NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    body bytea DEFAULT '{}'::bytea NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');
CREATE TABLE taskhub_pinned.history (
    "position" integer NOT NULL,
    instance bytea NOT NULL,
    events bytea NOT NULL
);
CREATE TABLE taskhub_pinned.horizon (
    series bigint NOT NULL,
    last_position bigint NOT NULL
);
CREATE TABLE taskhub_pinned.hub (
    format integer NOT NULL,
    key bigint NOT NULL,
    name text NOT NULL,
    partitions integer NOT NULL,
    custom_tracking boolean NOT NULL,
    created timestamp with time zone NOT NULL,
    fence text NOT NULL
);
CREATE TABLE taskhub_pinned.instances (
    revision bigint NOT NULL,
    created bigint NOT NULL,
    finished bigint NOT NULL,
    "position" bigint DEFAULT 0 NOT NULL,
    length integer NOT NULL,
    entity boolean NOT NULL,
    stalled boolean NOT NULL,
    id bytea NOT NULL,
    name bytea NOT NULL,
    status text NOT NULL,
    tags bigint[] NOT NULL,
    head bytea NOT NULL
)
WITH (fillfactor='70', toast_tuple_target='8160', autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE taskhub_pinned.messages (
    key bigint NOT NULL,
    "position" bigint NOT NULL,
    due timestamp with time zone NOT NULL,
    sent timestamp with time zone NOT NULL,
    locked_until timestamp with time zone NOT NULL,
    reader bigint,
    queue bigint NOT NULL,
    turn bigint DEFAULT 0 NOT NULL,
    priority integer NOT NULL,
    deliveries integer NOT NULL,
    waited boolean NOT NULL,
    returned boolean DEFAULT false NOT NULL,
    queue_name text NOT NULL,
    activity bytea NOT NULL,
    group_name bytea NOT NULL,
    instance bytea NOT NULL,
    body bytea NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='1000', vacuum_truncate='false', toast_tuple_target='8160');
ALTER TABLE taskhub_pinned.messages ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME taskhub_pinned.messages_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE taskhub_pinned.results (
    item bigint NOT NULL,
    instance bytea NOT NULL,
    key bytea NOT NULL,
    result bytea
);
CREATE TABLE taskhub_pinned.seen (
    stamp bigint NOT NULL,
    instance bytea NOT NULL,
    message bytea NOT NULL
);
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:00+00', '^worker-dbb76363f80', '\037\213\010\000\000\000\000\000\004\377|\314\301j\353@\014\205\341w9\353I\320\330\\n\242](}\203v\323\220\305`+\261\300\235qG\262!\004\277{q\272,\024\2046\037\347\177\300\364\226\301\361\037\035\017\377\217m\033\233\330\034\002\264\007\343\252\325\034\001C1\007c\371D@\225Q\222\011\030qO{B@\232&0z\271\246yt\004\230\247\352\322\237\266ICD;\212;\212oD\374\274\017\004\230H>\375\341\243.\362\236]G\360\357D\373Lh^${\251w\360\003\267\262\375\257Yf1\360\031\270\004\224\332\015b^\223k\311\266\371k7\224\037]\003R\347\272\250\253\030\370\214\2272\335qY\327\365;\000\000\377\377\237f\204\363\020\001\000\000');
INSERT INTO taskhub_pinned.documents VALUES ('board', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('app', 0, 5781334424117375705, '{"kind":"app","partition":0,"version":"2d40986d03bfdb771384e7243183d937","holder":"default","token":"default","since":"2000-01-01T00:00:00Z","epoch":1,"expires":"2000-01-01T00:00:10Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 0, 8775910583815371111, '{"owner":"first","app":"default","format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:00Z","expires":"2000-01-01T00:00:10Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 2, 6575622911563951973, '{"owner":"first","app":"default","format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:00Z","expires":"2000-01-01T00:00:10Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 1, 4377288189275666603, '{"owner":"first","app":"default","format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:00Z","expires":"2000-01-01T00:00:10Z"}');
INSERT INTO taskhub_pinned.history VALUES (0, 'unreported', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:00Z","name":"Echo","payload":"\\"\\"","target":{"instanceId":"unreported","incarnation":"1c7979cc4ea38c6de6ba8211cfb627c2","executionId":"1c7979cc4ea38c6de6ba8211cfb627c2"},"typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","name":"Copy","payload":"\\"\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.horizon VALUES (631031297140874497, 0);
INSERT INTO taskhub_pinned.hub VALUES (2, 606216929024425088, 'Pinned', 3, false, '2000-01-01 00:00:00+00', '');
INSERT INTO taskhub_pinned.instances VALUES (8618071383203861687, 946684800000000, 0, 0, 4, false, false, 'unreported', 'Echo', 'Running', '{}', '{"instance":{"id":"unreported","name":"Echo","status":"Running","incarnation":"1c7979cc4ea38c6de6ba8211cfb627c2","executionId":"1c7979cc4ea38c6de6ba8211cfb627c2","input":"\\"\\"","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:00:00.000001Z"},"length":4,"state":"{\\"bytes\\":2,\\"awaits\\":{},\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (5222830274575262991, 2, '1970-01-01 00:00:00+00', '2000-01-01 00:00:00+00', '2000-01-01 00:00:10+00', 3647012945888330757, -1, 0, 0, 1, false, false, '', 'Copy', '', 'unreported', '{"id":"643f8ae5c2a407bd09f77437b5401109","to":{"instanceId":"unreported","incarnation":"1c7979cc4ea38c6de6ba8211cfb627c2","executionId":"1c7979cc4ea38c6de6ba8211cfb627c2"},"from":{"executionId":"self"},"event":{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","name":"Copy","payload":"\\"\\"","typed":true}}');
INSERT INTO taskhub_pinned.results VALUES (5222830274575262991, 'unreported', '1c7979cc4ea38c6de6ba8211cfb627c2:0', '"committed in the first life"');
SELECT pg_catalog.setval('taskhub_pinned.messages_position_seq', 2, true);
ALTER TABLE ONLY taskhub_pinned.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (name);
ALTER TABLE ONLY taskhub_pinned.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (kind, partition);
ALTER TABLE ONLY taskhub_pinned.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (instance, "position");
ALTER TABLE ONLY taskhub_pinned.instances
    ADD CONSTRAINT instances_pkey PRIMARY KEY (id);
ALTER TABLE ONLY taskhub_pinned.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (key);
ALTER TABLE ONLY taskhub_pinned.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (instance, key);
ALTER TABLE ONLY taskhub_pinned.seen
    ADD CONSTRAINT seen_pkey PRIMARY KEY (instance, message);
CREATE INDEX instances_by_age ON taskhub_pinned.instances USING btree (created, id) WHERE (NOT entity);
CREATE INDEX instances_by_completion ON taskhub_pinned.instances USING btree ("position", id) WHERE ("position" <> 0);
CREATE INDEX instances_by_name ON taskhub_pinned.instances USING btree (name, created) WHERE (NOT entity);
CREATE INDEX instances_by_status ON taskhub_pinned.instances USING btree (status, created) WHERE ((status <> 'Completed'::text) AND (NOT entity));
CREATE INDEX instances_by_tag ON taskhub_pinned.instances USING gin (tags) WHERE (tags <> '{}'::bigint[]);
CREATE INDEX instances_without_position ON taskhub_pinned.instances USING btree (finished) WHERE ((finished <> 0) AND ("position" = 0));
CREATE INDEX messages_by_group ON taskhub_pinned.messages USING btree (group_name, turn, due, "position") WHERE (group_name <> ''::bytea);
CREATE INDEX messages_by_instance ON taskhub_pinned.messages USING btree (instance, "position") WHERE ((instance <> ''::bytea) AND ((due > '1970-01-01 00:00:00+00'::timestamp with time zone) OR waited));
CREATE INDEX messages_in_order ON taskhub_pinned.messages USING btree (queue, due, "position");
CREATE INDEX returned_messages ON taskhub_pinned.messages USING btree (queue, due) WHERE returned;
CREATE INDEX stalled_instances ON taskhub_pinned.instances USING btree (created) WHERE stalled;
CREATE INDEX urgent_messages ON taskhub_pinned.messages USING btree (((queue + 0)), priority DESC, "position") WHERE (((queue + 0) >= 0) AND (priority > 0));
CREATE INDEX work_items_in_line ON taskhub_pinned.messages USING btree (((queue + 0)), activity, priority DESC, turn, "position") WHERE ((queue + 0) < 0);
