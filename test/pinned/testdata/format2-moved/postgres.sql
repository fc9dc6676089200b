CREATE SCHEMA taskhub_next;
CREATE SCHEMA taskhub_pinned;
CREATE FUNCTION taskhub_next.require_hub(wanted_key bigint, known_format integer, past_fence boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
	stored_format int;
	stored_fence text;
BEGIN
	SELECT format, fence INTO stored_format, stored_fence FROM taskhub_next.hub WHERE key = wanted_key;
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
CREATE TABLE taskhub_next.blobs (
    written timestamp with time zone NOT NULL,
    name bytea NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY taskhub_next.blobs ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE taskhub_next.documents (
    kind text NOT NULL,
    partition integer NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    body bytea DEFAULT '{}'::bytea NOT NULL
)
WITH (fillfactor='50', autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');
CREATE TABLE taskhub_next.history (
    "position" integer NOT NULL,
    instance bytea NOT NULL,
    events bytea NOT NULL
);
CREATE TABLE taskhub_next.horizon (
    series bigint NOT NULL,
    last_position bigint NOT NULL
);
CREATE TABLE taskhub_next.hub (
    format integer NOT NULL,
    key bigint NOT NULL,
    name text NOT NULL,
    partitions integer NOT NULL,
    custom_tracking boolean NOT NULL,
    created timestamp with time zone NOT NULL,
    fence text NOT NULL
);
CREATE TABLE taskhub_next.instances (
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
CREATE TABLE taskhub_next.messages (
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
ALTER TABLE taskhub_next.messages ALTER COLUMN "position" ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME taskhub_next.messages_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE taskhub_next.results (
    item bigint NOT NULL,
    instance bytea NOT NULL,
    key bytea NOT NULL,
    result bytea
);
CREATE TABLE taskhub_next.seen (
    stamp bigint NOT NULL,
    instance bytea NOT NULL,
    message bytea NOT NULL
);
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
INSERT INTO taskhub_next.documents VALUES ('app', 0, 0, '{}');
INSERT INTO taskhub_next.documents VALUES ('table', 0, 0, '{}');
INSERT INTO taskhub_next.documents VALUES ('default', 0, 0, '{}');
INSERT INTO taskhub_next.documents VALUES ('intent', 0, 0, '{}');
INSERT INTO taskhub_next.documents VALUES ('ownership', 0, 0, '{}');
INSERT INTO taskhub_next.documents VALUES ('table', 1, 0, '{}');
INSERT INTO taskhub_next.documents VALUES ('default', 1, 0, '{}');
INSERT INTO taskhub_next.documents VALUES ('intent', 1, 0, '{}');
INSERT INTO taskhub_next.documents VALUES ('ownership', 1, 0, '{}');
INSERT INTO taskhub_next.documents VALUES ('board', 0, 7067552796080750015, '{"jobs":{}}');
INSERT INTO taskhub_next.history VALUES (0, 'event', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:00Z","name":"Waiter","payload":"\\"w\\"","target":{"instanceId":"event","incarnation":"d277872b5c8c7efbfe0f7c2769073ff2","executionId":"d277872b5c8c7efbfe0f7c2769073ff2"},"typed":true}\012{"kind":"EventRaised","time":"2000-01-01T00:00:00Z","name":"Word","payload":"\\"1\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","name":"Copy","payload":"\\"w\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","payload":"\\"w\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_next.horizon VALUES (998534174586486145, 0);
INSERT INTO taskhub_next.hub VALUES (2, 717251502243196928, 'Next', 2, false, '2000-01-01 00:00:45+00', '');
INSERT INTO taskhub_next.instances VALUES (2159827472382265445, 946684800000000, 0, 0, 8, false, false, 'event', 'Waiter', 'Running', '{}', '{"instance":{"id":"event","name":"Waiter","status":"Running","incarnation":"d277872b5c8c7efbfe0f7c2769073ff2","executionId":"d277872b5c8c7efbfe0f7c2769073ff2","input":"\\"w\\"","customStatus":"\\"w\\"","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:00:00.000002Z"},"length":8,"state":"{\\"bytes\\":9,\\"awaits\\":{\\"events\\":[\\"Word\\"]},\\"typedInput\\":true}"}');
INSERT INTO taskhub_next.instances VALUES (7161361225898444123, 946684845000000, 0, 0, 0, false, false, 'pending', 'Echo', 'Pending', '{}', '{"instance":{"id":"pending","name":"Echo","status":"Pending","incarnation":"40b5a92065786db918684be2d31351bf","executionId":"40b5a92065786db918684be2d31351bf","input":"\\"p\\"","createdAt":"2000-01-01T00:00:45Z","updatedAt":"2000-01-01T00:00:45Z"},"state":"{\\"typedInput\\":true}"}');
INSERT INTO taskhub_next.messages OVERRIDING SYSTEM VALUE VALUES (4085665207332753093, 1, '1970-01-01 00:00:00+00', '2000-01-01 00:00:45+00', '1970-01-01 00:00:00+00', NULL, 0, 0, 0, 0, false, false, '', '', 'pending', 'pending', '{"id":"c4571e07223c08f30e23d62d9450cbf5","to":{"instanceId":"pending","incarnation":"40b5a92065786db918684be2d31351bf","executionId":"40b5a92065786db918684be2d31351bf"},"from":{"executionId":"self"},"event":{"kind":"Wake","time":"2000-01-01T00:00:45Z"}}');
INSERT INTO taskhub_next.seen VALUES (946684800000000, 'event', '6cb25f04c75145fc6b818734ede442bc');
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
INSERT INTO taskhub_pinned.documents VALUES ('app', 0, 1086534590349640867, '{"kind":"app","partition":0,"version":"430642a121664365543add075eccda59","holder":"default","token":"default","since":"2000-01-01T00:00:00Z","epoch":1,"expires":"2000-01-01T00:00:53.833333Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 2, 9242566514932075, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:45Z","expires":"2000-01-01T00:00:50Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 1, 7782786042412272393, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:45Z","expires":"2000-01-01T00:00:50Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 0, 9087053205335523707, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:45Z","expires":"2000-01-01T00:00:50Z"}');
INSERT INTO taskhub_pinned.history VALUES (0, 'event', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:00Z","name":"Waiter","payload":"\\"w\\"","target":{"instanceId":"event","incarnation":"d277872b5c8c7efbfe0f7c2769073ff2","executionId":"d277872b5c8c7efbfe0f7c2769073ff2"},"typed":true}\012{"kind":"EventRaised","time":"2000-01-01T00:00:00Z","name":"Word","payload":"\\"1\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","name":"Copy","payload":"\\"w\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (5, 'event', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","payload":"\\"w\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.horizon VALUES (940255070491927041, 0);
INSERT INTO taskhub_pinned.hub VALUES (2, 189556084663585984, 'Pinned', 3, false, '2000-01-01 00:00:00+00', '{"state":"moved","move":"24c7c9255ad009a013559629882f3868","attempt":"f9add2b9fea7fc94da601053dc180ebf","hub":"Next","location":"the same store"}');
INSERT INTO taskhub_pinned.instances VALUES (4633409738170681047, 946684800000000, 0, 0, 8, false, false, 'event', 'Waiter', 'Running', '{}', '{"instance":{"id":"event","name":"Waiter","status":"Running","incarnation":"d277872b5c8c7efbfe0f7c2769073ff2","executionId":"d277872b5c8c7efbfe0f7c2769073ff2","input":"\\"w\\"","customStatus":"\\"w\\"","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:00:00.000002Z"},"length":8,"state":"{\\"bytes\\":9,\\"awaits\\":{\\"events\\":[\\"Word\\"]},\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.instances VALUES (7929435530516520761, 946684845000000, 0, 0, 0, false, false, 'pending', 'Echo', 'Pending', '{}', '{"instance":{"id":"pending","name":"Echo","status":"Pending","incarnation":"40b5a92065786db918684be2d31351bf","executionId":"40b5a92065786db918684be2d31351bf","input":"\\"p\\"","createdAt":"2000-01-01T00:00:45Z","updatedAt":"2000-01-01T00:00:45Z"},"state":"{\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (7891896070259607550, 4, '1970-01-01 00:00:00+00', '2000-01-01 00:00:45+00', '1970-01-01 00:00:00+00', NULL, 0, 0, 0, 0, false, false, '', '', 'pending', 'pending', '{"id":"c4571e07223c08f30e23d62d9450cbf5","to":{"instanceId":"pending","incarnation":"40b5a92065786db918684be2d31351bf","executionId":"40b5a92065786db918684be2d31351bf"},"from":{"executionId":"self"},"event":{"kind":"Wake","time":"2000-01-01T00:00:45Z"}}');
INSERT INTO taskhub_pinned.seen VALUES (946684800000000, 'event', '6cb25f04c75145fc6b818734ede442bc');
SELECT pg_catalog.setval('taskhub_next.messages_position_seq', 1, true);
SELECT pg_catalog.setval('taskhub_pinned.messages_position_seq', 4, true);
ALTER TABLE ONLY taskhub_next.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (name);
ALTER TABLE ONLY taskhub_next.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (kind, partition);
ALTER TABLE ONLY taskhub_next.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (instance, "position");
ALTER TABLE ONLY taskhub_next.instances
    ADD CONSTRAINT instances_pkey PRIMARY KEY (id);
ALTER TABLE ONLY taskhub_next.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (key);
ALTER TABLE ONLY taskhub_next.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (instance, key);
ALTER TABLE ONLY taskhub_next.seen
    ADD CONSTRAINT seen_pkey PRIMARY KEY (instance, message);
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
CREATE INDEX instances_by_age ON taskhub_next.instances USING btree (created, id) WHERE (NOT entity);
CREATE INDEX instances_by_completion ON taskhub_next.instances USING btree ("position", id) WHERE ("position" <> 0);
CREATE INDEX instances_by_name ON taskhub_next.instances USING btree (name, created) WHERE (NOT entity);
CREATE INDEX instances_by_status ON taskhub_next.instances USING btree (status, created) WHERE ((status <> 'Completed'::text) AND (NOT entity));
CREATE INDEX instances_by_tag ON taskhub_next.instances USING gin (tags) WHERE (tags <> '{}'::bigint[]);
CREATE INDEX instances_without_position ON taskhub_next.instances USING btree (finished) WHERE ((finished <> 0) AND ("position" = 0));
CREATE INDEX messages_by_group ON taskhub_next.messages USING btree (group_name, turn, due, "position") WHERE (group_name <> ''::bytea);
CREATE INDEX messages_by_instance ON taskhub_next.messages USING btree (instance, "position") WHERE ((instance <> ''::bytea) AND ((due > '1970-01-01 00:00:00+00'::timestamp with time zone) OR waited));
CREATE INDEX messages_in_order ON taskhub_next.messages USING btree (queue, due, "position");
CREATE INDEX returned_messages ON taskhub_next.messages USING btree (queue, due) WHERE returned;
CREATE INDEX stalled_instances ON taskhub_next.instances USING btree (created) WHERE stalled;
CREATE INDEX urgent_messages ON taskhub_next.messages USING btree (((queue + 0)), priority DESC, "position") WHERE (((queue + 0) >= 0) AND (priority > 0));
CREATE INDEX work_items_in_line ON taskhub_next.messages USING btree (((queue + 0)), activity, priority DESC, turn, "position") WHERE ((queue + 0) < 0);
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
