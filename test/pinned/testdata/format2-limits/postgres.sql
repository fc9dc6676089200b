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
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:00.5+00', 'render/3054767aeb90627cd636ba1937c9c97f/history-74d7bc0db05122f5f5d441bac7e5711a-Payload.json.gz', '\037\213\010\000\000\000\000\000\004\377\354\3251\021\3000\010@Q+\\\255\365z\335\221\020\027\231p\021\003\030\212\204\010\311\033Y9\370\357y\377\354\325\365e\354\232#L6\341\012\374\203\026\250"\021hHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\274R\303\303n\035\014\000\000\000 \014T\2115\213l\0239\206=n\272\353\356\202\\\220\013rA.\210\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\2569\273u0\000\000\000\300 \320e\376\220\323\350q\022]Z\240\005Z\240\005\316\330\031;c\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\206u\015\367\000\000\000\377\377~\027vx\343"\002\000');
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:00.5+00', '@@limit@OneAtATime@f46f5990ebfadcab199107258b9dadd8/503a582f9c20a103ae694781931fa9e5/history-e307d7fb6c50e2e8170e95363bb63c17-Payload.json.gz', '\037\213\010\000\000\000\000\000\004\377\354\3251\021\3000\010@Q+\\\255\365z\335\221\020\027\231p\021\003\030\212\204\010\311\033Y9\370\357y\377\354\325\365e\354\232#L6\341\012\374\203\026\250"\021hHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\274R\303\303n\035\014\000\000\000 \014T\2115\213l\0239\206=n\272\353\356\202\\\220\013rA.\210\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\2569\273u0\000\000\000\300 \320e\376\220\323\350q\022]Z\240\005Z\240\005\316\330\031;c\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\206u\015\367\000\000\000\377\377~\027vx\343"\002\000');
INSERT INTO taskhub_pinned.documents VALUES ('default', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('app', 0, 544490550796647459, '{"kind":"app","partition":0,"version":"29ef7d535bc858e01ec84e2fea53cfac","holder":"default","token":"default","since":"2000-01-01T00:00:00Z","epoch":1,"expires":"2000-01-01T00:03:53.833333Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('board', 0, 6185838197830300785, '{"jobs":{},"ended":{"94668484":{"all":1}},"limits":{"Hourly":{"declared":{"rate":1,"per":7200000000000}},"OneAtATime":{"declared":{"concurrent":5},"override":{"concurrent":1}}}}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 0, 6397085500029152565, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:03:45.5Z","expires":"2000-01-01T00:03:50.5Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 2, 7017939795318089543, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:03:45.5Z","expires":"2000-01-01T00:03:50.5Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 1, 4636530014579693681, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:03:45.5Z","expires":"2000-01-01T00:03:50.5Z"}');
INSERT INTO taskhub_pinned.history VALUES (0, 'render', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00.5Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:00.5Z","name":"Render","payload":"\\"render\\"","target":{"instanceId":"render","incarnation":"3054767aeb90627cd636ba1937c9c97f","executionId":"3054767aeb90627cd636ba1937c9c97f"},"typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00.5Z","name":"Copy","payload":"\\"a\\"","queue":"gpu","priority":2,"limit":{"name":"OneAtATime","key":"calls"},"typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00.5Z","step":1,"name":"Copy","payload":{"blob":"render/3054767aeb90627cd636ba1937c9c97f/history-74d7bc0db05122f5f5d441bac7e5711a-Payload.json.gz"},"queue":"gpu","limit":{"name":"OneAtATime","key":"calls"},"typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00.5Z","step":2,"name":"Copy","payload":"\\"b\\"","queue":"gpu","priority":1,"limit":{"name":"OneAtATime","key":"calls"},"typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00.5Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (0, '@@limit@OneAtATime@f46f5990ebfadcab199107258b9dadd8', '{"kind":"PlaceRequested","time":"2000-01-01T00:00:00.5Z","step":1,"name":"Copy","payload":{"blob":"@@limit@OneAtATime@f46f5990ebfadcab199107258b9dadd8/503a582f9c20a103ae694781931fa9e5/history-e307d7fb6c50e2e8170e95363bb63c17-Payload.json.gz"},"target":{"instanceId":"render","incarnation":"3054767aeb90627cd636ba1937c9c97f","executionId":"3054767aeb90627cd636ba1937c9c97f"},"queue":"gpu","limit":{"name":"OneAtATime","key":"calls"},"place":{"id":"3054767aeb90627cd636ba1937c9c97f:1","family":"3054767aeb90627cd636ba1937c9c97f"},"typed":true}\012{"kind":"PlaceRequested","time":"2000-01-01T00:00:00.5Z","step":2,"name":"Copy","payload":"\\"b\\"","target":{"instanceId":"render","incarnation":"3054767aeb90627cd636ba1937c9c97f","executionId":"3054767aeb90627cd636ba1937c9c97f"},"queue":"gpu","priority":1,"limit":{"name":"OneAtATime","key":"calls"},"place":{"id":"3054767aeb90627cd636ba1937c9c97f:2","family":"3054767aeb90627cd636ba1937c9c97f"},"typed":true}\012');
INSERT INTO taskhub_pinned.history VALUES (0, 'x', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:45.5Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:45.5Z","name":"Echo","payload":"\\"x\\"","target":{"instanceId":"x","incarnation":"4a81acaf2a3cf2acc0418b2854358aa1","executionId":"4a81acaf2a3cf2acc0418b2854358aa1"},"typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:45.5Z","name":"Copy","payload":"\\"x\\"","limit":{"name":"Hourly"},"typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:45.5Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (4, 'x', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:45.5Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:45.5Z","payload":"\\"x\\"","typed":true}\012{"kind":"ExecutionCompleted","time":"2000-01-01T00:00:45.5Z","step":1,"payload":"\\"x\\"","status":"Completed","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:45.5Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (0, 'y', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:01:30.5Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:01:30.5Z","name":"Echo","payload":"\\"y\\"","target":{"instanceId":"y","incarnation":"95456bc43d3b5aee7161a9c9ed35acda","executionId":"95456bc43d3b5aee7161a9c9ed35acda"},"typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:01:30.5Z","name":"Copy","payload":"\\"y\\"","limit":{"name":"Hourly"},"typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:01:30.5Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (0, '@@limit@Hourly@e3b0c44298fc1c149afbf4c8996fb924', '{"kind":"PlaceRequested","time":"2000-01-01T00:01:30.5Z","name":"Copy","payload":"\\"y\\"","target":{"instanceId":"y","incarnation":"95456bc43d3b5aee7161a9c9ed35acda","executionId":"95456bc43d3b5aee7161a9c9ed35acda"},"limit":{"name":"Hourly"},"place":{"id":"95456bc43d3b5aee7161a9c9ed35acda:0","family":"95456bc43d3b5aee7161a9c9ed35acda"},"typed":true}\012');
INSERT INTO taskhub_pinned.history VALUES (0, 'holder', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:02:15.5Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:02:15.5Z","name":"Waiter","payload":"\\"holder\\"","target":{"instanceId":"holder","incarnation":"adf8aca77235dab83c1126d9578ca34f","executionId":"adf8aca77235dab83c1126d9578ca34f"},"limit":{"name":"OneAtATime","key":"runs"},"typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:02:15.5Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (0, '@@limit@OneAtATime@1f64fff08d787e732e04559f4d241876', '{"kind":"PlaceRequested","time":"2000-01-01T00:03:00.5Z","target":{"instanceId":"next","incarnation":"4a121ae2cf684be582a8bd0d9f8f60c1"},"limit":{"name":"OneAtATime","key":"runs"},"place":{"id":"4a121ae2cf684be582a8bd0d9f8f60c1"}}\012');
INSERT INTO taskhub_pinned.horizon VALUES (583294990415821825, 0);
INSERT INTO taskhub_pinned.hub VALUES (2, 573379603763639616, 'Pinned', 3, false, '2000-01-01 00:00:00+00', '');
INSERT INTO taskhub_pinned.instances VALUES (7018478254670585429, 946684800500000, 0, 0, 6, false, false, 'render', 'Render', 'Running', '{}', '{"instance":{"id":"render","name":"Render","status":"Running","incarnation":"3054767aeb90627cd636ba1937c9c97f","executionId":"3054767aeb90627cd636ba1937c9c97f","input":"\\"render\\"","createdAt":"2000-01-01T00:00:00.5Z","updatedAt":"2000-01-01T00:00:00.500001Z"},"length":6,"state":"{\\"needs\\":2,\\"bytes\\":140009,\\"awaits\\":{},\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.instances VALUES (5762778354175118201, 946684800500000, 0, 0, 2, true, false, '@@limit@OneAtATime@f46f5990ebfadcab199107258b9dadd8', 'OneAtATime', 'Running', '{}', '{"instance":{"id":"@@limit@OneAtATime@f46f5990ebfadcab199107258b9dadd8","name":"OneAtATime","status":"Running","backlog":2,"incarnation":"503a582f9c20a103ae694781931fa9e5","executionId":"503a582f9c20a103ae694781931fa9e5","input":"{\\"key\\":\\"calls\\",\\"inUse\\":1,\\"waiting\\":2}","createdAt":"2000-01-01T00:00:00.5Z","updatedAt":"2000-01-01T00:00:00.500001Z"},"length":2,"state":"{\\"needs\\":2,\\"bytes\\":140006,\\"limit\\":{\\"key\\":{\\"name\\":\\"OneAtATime\\",\\"key\\":\\"calls\\"},\\"holders\\":{\\"3054767aeb90627cd636ba1937c9c97f:0\\":{\\"id\\":\\"render\\",\\"incarnation\\":\\"3054767aeb90627cd636ba1937c9c97f\\",\\"granted\\":\\"2000-01-01T00:00:00.5Z\\"}}}}"}');
INSERT INTO taskhub_pinned.instances VALUES (5954878216477037761, 946684845500000, 946684845500002, 0, 8, false, false, 'x', 'Echo', 'Completed', '{}', '{"instance":{"id":"x","name":"Echo","status":"Completed","incarnation":"4a81acaf2a3cf2acc0418b2854358aa1","executionId":"4a81acaf2a3cf2acc0418b2854358aa1","input":"\\"x\\"","output":"\\"x\\"","createdAt":"2000-01-01T00:00:45.5Z","updatedAt":"2000-01-01T00:00:45.500002Z","finishedAt":"2000-01-01T00:00:45.500002Z"},"length":8,"state":"{\\"needs\\":2,\\"bytes\\":6,\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.instances VALUES (6558529113849740705, 946684890500000, 0, 0, 4, false, false, 'y', 'Echo', 'Running', '{}', '{"instance":{"id":"y","name":"Echo","status":"Running","incarnation":"95456bc43d3b5aee7161a9c9ed35acda","executionId":"95456bc43d3b5aee7161a9c9ed35acda","input":"\\"y\\"","createdAt":"2000-01-01T00:01:30.5Z","updatedAt":"2000-01-01T00:01:30.500001Z"},"length":4,"state":"{\\"needs\\":2,\\"bytes\\":3,\\"awaits\\":{},\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.instances VALUES (5958846022031543485, 946684845500000, 0, 0, 1, true, false, '@@limit@Hourly@e3b0c44298fc1c149afbf4c8996fb924', 'Hourly', 'Running', '{}', '{"instance":{"id":"@@limit@Hourly@e3b0c44298fc1c149afbf4c8996fb924","name":"Hourly","status":"Running","backlog":1,"incarnation":"34317e16eb031c2f42975403ebddad43","executionId":"34317e16eb031c2f42975403ebddad43","input":"{\\"waiting\\":1}","createdAt":"2000-01-01T00:00:45.5Z","updatedAt":"2000-01-01T00:01:30.5Z"},"length":1,"state":"{\\"needs\\":2,\\"bytes\\":3,\\"limit\\":{\\"key\\":{\\"name\\":\\"Hourly\\"},\\"begins\\":[{\\"at\\":\\"2000-01-01T00:00:45.5Z\\",\\"count\\":1}],\\"wakeAt\\":\\"2000-01-01T02:00:45.5Z\\"}}"}');
INSERT INTO taskhub_pinned.instances VALUES (7580686718273341929, 946684935500000, 0, 0, 3, false, false, 'holder', 'Waiter', 'Running', '{}', '{"instance":{"id":"holder","name":"Waiter","status":"Running","incarnation":"adf8aca77235dab83c1126d9578ca34f","executionId":"adf8aca77235dab83c1126d9578ca34f","input":"\\"holder\\"","limit":{"name":"OneAtATime","key":"runs"},"createdAt":"2000-01-01T00:02:15.5Z","updatedAt":"2000-01-01T00:02:15.500001Z"},"length":3,"state":"{\\"needs\\":2,\\"awaits\\":{\\"events\\":[\\"Word\\"]},\\"typedInput\\":true,\\"place\\":{\\"id\\":\\"adf8aca77235dab83c1126d9578ca34f\\",\\"asked\\":true,\\"held\\":true}}"}');
INSERT INTO taskhub_pinned.instances VALUES (9116496782471471101, 946684935500000, 0, 0, 1, true, false, '@@limit@OneAtATime@1f64fff08d787e732e04559f4d241876', 'OneAtATime', 'Running', '{}', '{"instance":{"id":"@@limit@OneAtATime@1f64fff08d787e732e04559f4d241876","name":"OneAtATime","status":"Running","backlog":1,"incarnation":"f845409b8bcc0b1612ea25a899a48cec","executionId":"f845409b8bcc0b1612ea25a899a48cec","input":"{\\"key\\":\\"runs\\",\\"inUse\\":1,\\"waiting\\":1}","createdAt":"2000-01-01T00:02:15.5Z","updatedAt":"2000-01-01T00:03:00.5Z"},"length":1,"state":"{\\"needs\\":2,\\"limit\\":{\\"key\\":{\\"name\\":\\"OneAtATime\\",\\"key\\":\\"runs\\"},\\"holders\\":{\\"adf8aca77235dab83c1126d9578ca34f\\":{\\"id\\":\\"holder\\",\\"incarnation\\":\\"adf8aca77235dab83c1126d9578ca34f\\",\\"granted\\":\\"2000-01-01T00:02:15.5Z\\"}}}}"}');
INSERT INTO taskhub_pinned.instances VALUES (8219326356805589413, 946684980500000, 0, 0, 0, false, false, 'next', 'Waiter', 'Pending', '{}', '{"instance":{"id":"next","name":"Waiter","status":"Pending","incarnation":"4a121ae2cf684be582a8bd0d9f8f60c1","executionId":"4a121ae2cf684be582a8bd0d9f8f60c1","input":"\\"next\\"","limit":{"name":"OneAtATime","key":"runs"},"createdAt":"2000-01-01T00:03:00.5Z","updatedAt":"2000-01-01T00:03:00.5Z"},"state":"{\\"needs\\":2,\\"typedInput\\":true,\\"place\\":{\\"id\\":\\"4a121ae2cf684be582a8bd0d9f8f60c1\\",\\"asked\\":true}}"}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (6313828412876943116, 5, '1970-01-01 00:00:00+00', '2000-01-01 00:00:00.5+00', '1970-01-01 00:00:00+00', NULL, -4103182319440500398, 1, 2, 0, true, false, 'gpu', 'Copy', '2bdbed8ce97fa201500f17afb6c49bde', 'render', '{"id":"d7489b819411f9dfd9784d3c9289283c","to":{"instanceId":"render","incarnation":"3054767aeb90627cd636ba1937c9c97f","executionId":"3054767aeb90627cd636ba1937c9c97f"},"from":{"executionId":"self"},"event":{"kind":"TaskScheduled","time":"2000-01-01T00:00:00.5Z","name":"Copy","payload":"\\"a\\"","queue":"gpu","priority":2,"limit":{"name":"OneAtATime","key":"calls"},"place":{"id":"3054767aeb90627cd636ba1937c9c97f:0","family":"3054767aeb90627cd636ba1937c9c97f","granted":"2000-01-01T00:00:00.5Z"},"typed":true}}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (6313828412876943122, 11, '2000-01-01 02:00:45.5+00', '2000-01-01 00:00:45.5+00', '1970-01-01 00:00:00+00', NULL, 2, 0, 0, 0, false, false, '', '', '@@limit@Hourly@e3b0c44298fc1c149afbf4c8996fb924', '@@limit@Hourly@e3b0c44298fc1c149afbf4c8996fb924', '{"id":"70c2fbe28422e1b921b14172dc5b31e0","to":{"instanceId":"@@limit@Hourly@e3b0c44298fc1c149afbf4c8996fb924","incarnation":"34317e16eb031c2f42975403ebddad43","executionId":"34317e16eb031c2f42975403ebddad43"},"from":{"executionId":"self"},"event":{"kind":"Wake","time":"2000-01-01T00:00:45.5Z"},"due":"2000-01-01T02:00:45.5Z"}');
SELECT pg_catalog.setval('taskhub_pinned.messages_position_seq', 16, true);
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
