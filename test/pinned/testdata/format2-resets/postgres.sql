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
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:45+00', 'just reset/f59bbca8beb114b5781b1f78356b5070/successor-9bb2e99b63ac23910360b0d832fd4c44', 'restarted');
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:01:30+00', 'original/b00021db87f656108f3abb3084212c06/successor-6f5a6034e770acbfb3f797e6a7eb7948', 'copy');
INSERT INTO taskhub_pinned.documents VALUES ('default', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('board', 0, 4152633180902743901, '{"jobs":{},"ended":{"94668484":{"all":1}}}');
INSERT INTO taskhub_pinned.documents VALUES ('app', 0, 6498892817635919265, '{"kind":"app","partition":0,"version":"17d0aa0434da7d685d5678d72784327e","holder":"default","token":"default","since":"2000-01-01T00:00:00Z","epoch":1,"expires":"2000-01-01T00:01:37.166666Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 2, 6698970476058350449, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:01:30Z","expires":"2000-01-01T00:01:35Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 0, 2107966273645563279, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:01:30Z","expires":"2000-01-01T00:01:35Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 1, 1066611388459866383, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:01:30Z","expires":"2000-01-01T00:01:35Z"}');
INSERT INTO taskhub_pinned.history VALUES (0, 'original', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:00Z","name":"Twice","payload":"\\"\\"","target":{"instanceId":"original","incarnation":"b00021db87f656108f3abb3084212c06","executionId":"b00021db87f656108f3abb3084212c06"},"typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","name":"Life","payload":"\\"\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (4, 'original', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","payload":"\\"old\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","step":1,"name":"Copy","payload":"\\"7b668e08-1135-8617-a282-f015064b7ce5\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (8, 'original', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","step":1,"payload":"\\"7b668e08-1135-8617-a282-f015064b7ce5\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (11, 'original', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"EventRaised","time":"2000-01-01T00:00:00Z","name":"Word","payload":"\\"1\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","step":2,"name":"Life","payload":"\\"\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (15, 'original', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","step":2,"payload":"\\"old\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","step":3,"name":"Copy","payload":"\\"ed099e03-a342-8da7-a118-e79f23939ca6\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (19, 'original', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","step":3,"payload":"\\"ed099e03-a342-8da7-a118-e79f23939ca6\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (9, 'gone on', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:45Z","strict":true}\012{"kind":"ExecutionReset","time":"2000-01-01T00:00:45Z","step":2,"payload":"","key":"85816f58fd6172b74419db35c4c7fca1"}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","step":1,"payload":"\\"fea76580-86c7-8b51-a9bd-96d4f47bd36d\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:45Z","step":2,"name":"Life","payload":"\\"\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:45Z"}\012{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:45Z","strict":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:45Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (0, 'restarted', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:45Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:45Z","name":"Twice","payload":"\\"\\"","target":{"instanceId":"restarted","incarnation":"79525f7a992473f291374d5cbc0788e5","executionId":"79525f7a992473f291374d5cbc0788e5"},"origin":{"instanceId":"just reset","incarnation":"f59bbca8beb114b5781b1f78356b5070"}}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:45Z","name":"Life","payload":"\\"\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:45Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (16, 'gone on', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:45Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:45Z","step":2,"payload":"\\"old\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:45Z","step":3,"name":"Copy","payload":"\\"97a8d52f-100d-8566-af06-01573f9b95de\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:45Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (4, 'restarted', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:45Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:45Z","payload":"\\"old\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:45Z","step":1,"name":"Copy","payload":"\\"ef896c93-f32c-8a46-a163-c6857c98926d\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:45Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (20, 'gone on', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:45Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:45Z","step":3,"payload":"\\"97a8d52f-100d-8566-af06-01573f9b95de\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:45Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (8, 'restarted', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:45Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:45Z","step":1,"payload":"\\"ef896c93-f32c-8a46-a163-c6857c98926d\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:45Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (0, 'gone on', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:00Z","name":"Twice","payload":"\\"\\"","target":{"instanceId":"gone on","incarnation":"b3e5f5d9314fcd641fab0896db4d21d5","executionId":"85816f58fd6172b74419db35c4c7fca1"},"key":"b3e5f5d9314fcd641fab0896db4d21d5","typed":true}\012{"kind":"EventRaised","time":"2000-01-01T00:00:00Z","name":"Word","payload":"\\"1\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","name":"Life","payload":"\\"\\"","key":"b3e5f5d9314fcd641fab0896db4d21d5:0","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","payload":"\\"old\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","step":1,"name":"Copy","payload":"\\"fea76580-86c7-8b51-a9bd-96d4f47bd36d\\"","key":"b3e5f5d9314fcd641fab0896db4d21d5:1","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (0, 'just reset', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:00Z","name":"Twice","payload":"\\"\\"","target":{"instanceId":"just reset","incarnation":"f59bbca8beb114b5781b1f78356b5070","executionId":"a44f29b18fc4431d5a45e22e3d8e00a9"},"key":"f59bbca8beb114b5781b1f78356b5070","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","name":"Life","payload":"\\"\\"","key":"f59bbca8beb114b5781b1f78356b5070:0","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","payload":"\\"old\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","step":1,"name":"Copy","payload":"\\"93663fa0-e2bf-8551-a8c1-277dd0f35278\\"","key":"f59bbca8beb114b5781b1f78356b5070:1","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"EventRaised","time":"2000-01-01T00:00:00Z","name":"Word","payload":"\\"1\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012{"kind":"ExecutionReset","time":"2000-01-01T00:01:30Z","step":2,"payload":"a bad deploy","key":"a44f29b18fc4431d5a45e22e3d8e00a9"}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","step":1,"payload":"\\"93663fa0-e2bf-8551-a8c1-277dd0f35278\\"","typed":true}\012{"kind":"EventRaised","time":"2000-01-01T00:00:45Z","name":"Word","payload":"\\"2\\"","typed":true}\012');
INSERT INTO taskhub_pinned.history VALUES (0, 'copy', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:00Z","name":"Twice","payload":"\\"\\"","target":{"instanceId":"copy","incarnation":"f37cf08ccc9be6a831b735b73dbb47c2","executionId":"2d5f98952b2b35954b5cccef0f9c7cb8"},"origin":{"instanceId":"original","incarnation":"b00021db87f656108f3abb3084212c06","copied":true},"key":"b00021db87f656108f3abb3084212c06","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","name":"Life","payload":"\\"\\"","copied":true,"key":"b00021db87f656108f3abb3084212c06:0","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","payload":"\\"old\\"","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","step":1,"name":"Copy","payload":"\\"7b668e08-1135-8617-a282-f015064b7ce5\\"","copied":true,"key":"b00021db87f656108f3abb3084212c06:1","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"TaskCompleted","time":"2000-01-01T00:00:00Z","step":1,"payload":"\\"7b668e08-1135-8617-a282-f015064b7ce5\\"","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012{"kind":"ExecutionReset","time":"2000-01-01T00:01:30Z","step":2,"payload":"","target":{"instanceId":"original","incarnation":"b00021db87f656108f3abb3084212c06","executionId":"b00021db87f656108f3abb3084212c06"},"key":"2d5f98952b2b35954b5cccef0f9c7cb8"}\012{"kind":"EventRaised","time":"2000-01-01T00:00:00Z","name":"Word","payload":"\\"1\\"","typed":true}\012');
INSERT INTO taskhub_pinned.horizon VALUES (303514839570639745, 0);
INSERT INTO taskhub_pinned.hub VALUES (2, 888303517394161408, 'Pinned', 3, false, '2000-01-01 00:00:00+00', '');
INSERT INTO taskhub_pinned.instances VALUES (6636038742146206111, 946684800000000, 0, 0, 14, false, false, 'just reset', 'Twice', 'Running', '{}', '{"instance":{"id":"just reset","name":"Twice","status":"Running","unread":{"Word":1},"incarnation":"f59bbca8beb114b5781b1f78356b5070","executionId":"a44f29b18fc4431d5a45e22e3d8e00a9","input":"\\"\\"","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:01:30.000001Z"},"length":14,"state":"{\\"needs\\":2,\\"held\\":3,\\"bytes\\":103,\\"offEarlier\\":[{\\"executionId\\":\\"f59bbca8beb114b5781b1f78356b5070\\",\\"steps\\":[[0,2147483647]]}],\\"typedInput\\":true,\\"script\\":{\\"length\\":3,\\"from\\":\\"0001-01-01T00:00:00Z\\",\\"reset\\":{\\"arrivals\\":1,\\"step\\":2,\\"succeeded\\":true},\\"cut\\":[{\\"kind\\":\\"OrchestratorStarted\\",\\"time\\":\\"2000-01-01T00:00:00Z\\",\\"strict\\":true},{\\"kind\\":\\"TaskCompleted\\",\\"time\\":\\"2000-01-01T00:00:00Z\\",\\"step\\":1,\\"payload\\":\\"\\\\\\"93663fa0-e2bf-8551-a8c1-277dd0f35278\\\\\\"\\",\\"typed\\":true},{\\"kind\\":\\"TaskScheduled\\",\\"time\\":\\"2000-01-01T00:00:00Z\\",\\"step\\":2,\\"name\\":\\"Life\\",\\"key\\":\\"f59bbca8beb114b5781b1f78356b5070:2\\",\\"typed\\":true},{\\"kind\\":\\"OrchestratorCompleted\\",\\"time\\":\\"2000-01-01T00:00:00Z\\"},{\\"kind\\":\\"EventRaised\\",\\"time\\":\\"2000-01-01T00:00:45Z\\",\\"name\\":\\"Word\\",\\"payload\\":\\"\\\\\\"2\\\\\\"\\",\\"typed\\":true}]},\\"seed\\":\\"f59bbca8beb114b5781b1f78356b5070\\",\\"wasReset\\":true}"}');
INSERT INTO taskhub_pinned.instances VALUES (8275872949876602261, 946684890000000, 0, 0, 13, false, false, 'copy', 'Twice', 'Running', '{}', '{"instance":{"id":"copy","name":"Twice","status":"Running","unread":{"Word":1},"incarnation":"f37cf08ccc9be6a831b735b73dbb47c2","executionId":"2d5f98952b2b35954b5cccef0f9c7cb8","input":"\\"\\"","origin":{"instanceId":"original","incarnation":"b00021db87f656108f3abb3084212c06","copied":true},"createdAt":"2000-01-01T00:01:30Z","updatedAt":"2000-01-01T00:01:30.000002Z"},"length":13,"state":"{\\"needs\\":2,\\"held\\":2,\\"bytes\\":88,\\"typedInput\\":true,\\"script\\":{\\"length\\":2,\\"from\\":\\"0001-01-01T00:00:00Z\\",\\"reset\\":{\\"arrivals\\":1,\\"step\\":2,\\"succeeded\\":true},\\"cut\\":[{\\"kind\\":\\"OrchestratorStarted\\",\\"time\\":\\"2000-01-01T00:00:00Z\\",\\"strict\\":true},{\\"kind\\":\\"EventRaised\\",\\"time\\":\\"2000-01-01T00:00:00Z\\",\\"name\\":\\"Word\\",\\"payload\\":\\"\\\\\\"1\\\\\\"\\",\\"typed\\":true},{\\"kind\\":\\"TaskScheduled\\",\\"time\\":\\"2000-01-01T00:00:00Z\\",\\"step\\":2,\\"name\\":\\"Life\\",\\"copied\\":true,\\"key\\":\\"b00021db87f656108f3abb3084212c06:2\\",\\"typed\\":true},{\\"kind\\":\\"OrchestratorCompleted\\",\\"time\\":\\"2000-01-01T00:00:00Z\\"}]},\\"seed\\":\\"b00021db87f656108f3abb3084212c06\\",\\"wasReset\\":true}"}');
INSERT INTO taskhub_pinned.instances VALUES (7360621521994894015, 946684800000000, 0, 0, 23, false, false, 'gone on', 'Twice', 'Running', '{}', '{"instance":{"id":"gone on","name":"Twice","status":"Running","incarnation":"b3e5f5d9314fcd641fab0896db4d21d5","executionId":"85816f58fd6172b74419db35c4c7fca1","input":"\\"\\"","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:00:45.000005Z"},"length":23,"state":"{\\"needs\\":2,\\"bytes\\":171,\\"awaits\\":{\\"events\\":[\\"Word\\"]},\\"offEarlier\\":[{\\"executionId\\":\\"b3e5f5d9314fcd641fab0896db4d21d5\\",\\"steps\\":[[0,2147483647]]}],\\"typedInput\\":true,\\"seed\\":\\"b3e5f5d9314fcd641fab0896db4d21d5\\",\\"wasReset\\":true}"}');
INSERT INTO taskhub_pinned.instances VALUES (3007761707732466247, 946684845000000, 0, 0, 11, false, false, 'restarted', 'Twice', 'Running', '{}', '{"instance":{"id":"restarted","name":"Twice","status":"Running","incarnation":"79525f7a992473f291374d5cbc0788e5","executionId":"79525f7a992473f291374d5cbc0788e5","input":"\\"\\"","origin":{"instanceId":"just reset","incarnation":"f59bbca8beb114b5781b1f78356b5070"},"createdAt":"2000-01-01T00:00:45Z","updatedAt":"2000-01-01T00:00:45.000003Z"},"length":11,"state":"{\\"bytes\\":83,\\"awaits\\":{\\"events\\":[\\"Word\\"]}}"}');
INSERT INTO taskhub_pinned.instances VALUES (660413897375384863, 946684800000000, 0, 0, 22, false, false, 'original', 'Twice', 'Running', '{}', '{"instance":{"id":"original","name":"Twice","status":"Running","incarnation":"b00021db87f656108f3abb3084212c06","executionId":"b00021db87f656108f3abb3084212c06","input":"\\"\\"","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:00:00.000006Z"},"length":22,"state":"{\\"bytes\\":169,\\"awaits\\":{\\"events\\":[\\"Word\\"]},\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (8270083051962568789, 26, '1970-01-01 00:00:00+00', '2000-01-01 00:01:30+00', '1970-01-01 00:00:00+00', NULL, 2, 0, 0, 0, false, false, '', '', 'just reset', 'just reset', '{"id":"b7a789b609fdd74256262a80d56aef18","to":{"instanceId":"just reset","incarnation":"f59bbca8beb114b5781b1f78356b5070","executionId":"a44f29b18fc4431d5a45e22e3d8e00a9"},"from":{"executionId":"self"},"event":{"kind":"Wake","time":"2000-01-01T00:01:30Z"}}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (8270083051962568790, 27, '1970-01-01 00:00:00+00', '2000-01-01 00:01:30+00', '1970-01-01 00:00:00+00', NULL, 2, 0, 0, 0, false, false, '', '', 'copy', 'copy', '{"id":"99ceba22a932e681e0b44b9031d43cac","to":{"instanceId":"copy","incarnation":"f37cf08ccc9be6a831b735b73dbb47c2","executionId":"2d5f98952b2b35954b5cccef0f9c7cb8"},"from":{"executionId":"self"},"event":{"kind":"Wake","time":"2000-01-01T00:01:30Z"}}');
INSERT INTO taskhub_pinned.seen VALUES (946684800000000, 'gone on', '3c5a022379953dff64fdc54c02e8b33a');
INSERT INTO taskhub_pinned.seen VALUES (946684800000000, 'just reset', '86ecc8103cde2a7a8a5aee859d915a52');
INSERT INTO taskhub_pinned.seen VALUES (946684800000000, 'original', 'a08d8c2f8c71e1f0507bcf7acb63277f');
INSERT INTO taskhub_pinned.seen VALUES (946684845000000, 'just reset', '67c449a6291be31c7b077bec3fa8cb4d');
SELECT pg_catalog.setval('taskhub_pinned.messages_position_seq', 27, true);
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
