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
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:00+00', '@@schedule@paused/b134a0e04695062e0de3adec791ce48a/history-a13e314c2fcdc1e5874d343f0b4c3df9-Payload.json.gz', '\037\213\010\000\000\000\000\000\004\377\354\325A\021\000!\010@\321*\314v\333\361N\004[x\242\205\005(d\004\203\370\216\\\031\370\357\033\331\273\353\3178\265f\230l\302\025\370\007-PE"\320\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015i\370\246\206\227\335:\030\000\000\000@\030\250\222]\036\221''r\014{\334t\327\335\005\271 \027\344\202\\\020\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\\zv\353`\000\000\000\200A\240\313\374!\247\321\343$\272\264@\013\264@\013\234\2613v\3064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015\343\032\356\001\000\000\377\377\344\324\231K\342"\002\000');
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:03:30+00', 'paused-1999-12-23T00:00:00Z/1a8ea6bfd582c728ee0f212cf77470d5/message-7a79617ee85c13b3a7fbb9ec3e248efb-ExecutionStarted.json.gz', '\037\213\010\000\000\000\000\000\004\377\354\325?n\333H\024\007\340\253\030SK\300\360\217(\212\225\213\335\302\365\272Zl3"\207\033"6e\310t\340\300p\223[\244\362-r\001_(G\010\244\244r\212\244I\367\001l\010\362\015~\3630\363\276\2470\015\241\013\365\330\2661Vm]4ELu\223\366\355\276\330\325\343&5uS\2159\254\302r\010\335S\230\346\373%\315}\276\032B\027\356\322\303}\036\326\305n\267[\027\345\272\254\256c\354\316\317\277a\025\246\271O\3079-\323a\016](R\233S\263\037\207M[\366\333\262\3159\216eQ\366\343v[o\343\260\011\253\220\037s\377\260L\207\371j\010\277Q\360\274\012\343\361p\373S\252\313\313\373\376]\036\036n\362\345\3359`x\233e_Tu\2129\326\315n\023\2332\307!Wi\310\375vW\364\271nSx\233\345\227\005\317\253\220?\344y9\205y?\315C\350\302\337\217?v\363\317\222\216K>\245X\246\333\034\272P\306\030\327\261X\307\342\372\324\254\252\253\316\375\232\323\371\353_\351\373\317w\351\343\315!\235V\372/\374\177|\375\362\372\222\217\027__>\177\272\360\246\023N\201\373`\026\230\212D\240!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\322\220\2064\244!\015iHC\032\376\001\015\277\261W\307\002\000\000\000\010\300Tb\315"\333D&\260wL\303\032\326\260\2065\254amhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\241\015mhC\033\332\320\2066\264\341\232\263[\3078\025\303@\020@\3572u"\331\206O\022\337\340\367T\210f\2617\301\022r"\307\221@(\007\342\034\\\014\271\200\012\321\320N\031\255\342\235j\336\262\013\330\005\354\002v\001/c^\306\274\214\251!5\244\206\324\220\032RCjH\015\251!5\244\206\324\220\032RCjH\015\251!5\244\206\324\220\032RCjH\015\251!5\244\206\324\220\032\376W\303G\240C\225\262h\205\177G\312{\225\034\364\032\341\261\311\261k\354\3554M\275u\275\273\2717\306\033\343\215y@\207\224\203\224,5\255\031\036VF\225\273\2479^F\027\0067\252\232\331Y\027\346a\270\035L\274\240\203\276j8jZ\3635\302\303\312\250\362\327\017g\313\265\354-U\371\374X\322\332\326\344\265\3046\331\303\263\306\343Ec\033\177\177\374DF\007\251m\307\364K\362\366\356\333\246\021\276\226C\317\363+\000\000\377\377It7i\210%\002\000');
INSERT INTO taskhub_pinned.documents VALUES ('default', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('board', 0, 898032392539985693, '{"jobs":{},"ended":{"94668486":{"all":1}},"schedules":{"revision":946684800000000,"byName":{"declared":{"variants":[{"digest":"d1232ad88185fea70fb77df500a136e1","seenAt":"2000-01-01T00:03:28Z","term":30000000000}],"inForce":"d1232ad88185fea70fb77df500a136e1","revision":946684800000000}}}}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 2, 4832420695033774951, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:03:30Z","expires":"2000-01-01T00:03:35Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('app', 0, 7369813267342195499, '{"kind":"app","partition":0,"version":"25f859136ea3875c9ae06f80b7930e4d","holder":"default","token":"default","since":"2000-01-01T00:00:00Z","epoch":1,"expires":"2000-01-01T00:03:37.166666Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 0, 5873369650021377835, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:03:30Z","expires":"2000-01-01T00:03:35Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 1, 3094979876756145677, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:03:30Z","expires":"2000-01-01T00:03:35Z"}');
INSERT INTO taskhub_pinned.history VALUES (0, 'declared-2000-01-01T00:01:00Z', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:01:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:01:00Z","name":"Dated","payload":"\\"weekly\\"","target":{"instanceId":"declared-2000-01-01T00:01:00Z","incarnation":"bb0f997c7a85f7c112f599d1426f58ef","executionId":"bb0f997c7a85f7c112f599d1426f58ef"},"scheduled":{"schedule":"declared","at":"2000-01-01T00:01:00Z"},"typed":true}\012{"kind":"ExecutionCompleted","time":"2000-01-01T00:01:00Z","payload":"\\"weekly 2000-01-01 00:01:00\\"","status":"Completed","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:01:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (0, 'queued-2000-01-01T00:01:00Z', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:01:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:01:00Z","name":"Dated","payload":"\\"wait\\"","target":{"instanceId":"queued-2000-01-01T00:01:00Z","incarnation":"046e311e3a4581a3ad82bbf9c4b37783","executionId":"046e311e3a4581a3ad82bbf9c4b37783"},"scheduled":{"schedule":"queued","at":"2000-01-01T00:01:00Z"},"typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:01:00Z"}\012');
INSERT INTO taskhub_pinned.horizon VALUES (781127712958679809, 0);
INSERT INTO taskhub_pinned.hub VALUES (2, 486960601998448256, 'Pinned', 3, false, '2000-01-01 00:00:00+00', '');
INSERT INTO taskhub_pinned.instances VALUES (7721308230540599345, 946684800000000, 0, 0, 0, true, false, '@@schedule@late', 'Dated', 'Running', '{}', '{"instance":{"id":"@@schedule@late","name":"Dated","status":"Running","incarnation":"c86c040ae807cf479b5239751dba4f72","executionId":"c86c040ae807cf479b5239751dba4f72","input":"\\"caught up\\"","customStatus":"{\\"definition\\":{\\"cron\\":\\"0 12 2-4 1 *\\",\\"overlap\\":\\"allow\\",\\"catchUp\\":2592000000000000,\\"jitter\\":1000000000,\\"start\\":{\\"kind\\":\\"ExecutionStarted\\",\\"name\\":\\"Dated\\",\\"typed\\":true}},\\"handled\\":\\"2000-01-01T00:00:00Z\\"}","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:00:00Z"},"state":"{\\"needs\\":2,\\"schedule\\":{\\"definition\\":{\\"cron\\":\\"0 12 2-4 1 *\\",\\"overlap\\":\\"allow\\",\\"catchUp\\":2592000000000000,\\"jitter\\":1000000000,\\"start\\":{\\"kind\\":\\"ExecutionStarted\\",\\"name\\":\\"Dated\\",\\"typed\\":true}},\\"handled\\":\\"2000-01-01T00:00:00Z\\",\\"digest\\":\\"e378420ef28b2f8b81ad29a49d8f2615\\",\\"wakeAt\\":\\"2000-01-02T12:00:00.912Z\\"}}"}');
INSERT INTO taskhub_pinned.instances VALUES (5018203957491585639, 946684800000000, 0, 0, 0, true, false, '@@schedule@paused', 'Dated', 'Running', '{}', '{"instance":{"id":"@@schedule@paused","name":"Dated","status":"Running","incarnation":"b134a0e04695062e0de3adec791ce48a","executionId":"b134a0e04695062e0de3adec791ce48a","input":{"blob":"@@schedule@paused/b134a0e04695062e0de3adec791ce48a/history-a13e314c2fcdc1e5874d343f0b4c3df9-Payload.json.gz"},"customStatus":"{\\"definition\\":{\\"every\\":604800000000000,\\"overlap\\":\\"skip\\",\\"start\\":{\\"kind\\":\\"ExecutionStarted\\",\\"name\\":\\"Dated\\",\\"tags\\":{\\"r\303\251gion\\":\\"nord\\"},\\"typed\\":true}},\\"paused\\":true,\\"handled\\":\\"2000-01-01T00:00:00Z\\",\\"started\\":1,\\"waiting\\":1,\\"lastRun\\":{\\"id\\":\\"paused-1999-12-23T00:00:00Z\\",\\"incarnation\\":\\"1a8ea6bfd582c728ee0f212cf77470d5\\",\\"at\\":\\"1999-12-23T00:00:00Z\\",\\"cause\\":\\"backfill\\",\\"status\\":\\"Pending\\",\\"sent\\":\\"2000-01-01T00:03:30Z\\"}}","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:03:30Z"},"state":"{\\"needs\\":2,\\"schedule\\":{\\"definition\\":{\\"every\\":604800000000000,\\"overlap\\":\\"skip\\",\\"start\\":{\\"kind\\":\\"ExecutionStarted\\",\\"name\\":\\"Dated\\",\\"tags\\":{\\"r\303\251gion\\":\\"nord\\"},\\"typed\\":true}},\\"paused\\":true,\\"handled\\":\\"2000-01-01T00:00:00Z\\",\\"started\\":1,\\"waiting\\":1,\\"lastRun\\":{\\"id\\":\\"paused-1999-12-23T00:00:00Z\\",\\"incarnation\\":\\"1a8ea6bfd582c728ee0f212cf77470d5\\",\\"at\\":\\"1999-12-23T00:00:00Z\\",\\"cause\\":\\"backfill\\",\\"status\\":\\"Pending\\",\\"sent\\":\\"2000-01-01T00:03:30Z\\"},\\"digest\\":\\"12b915637f1e3e4c3b3f2862ebbade41\\",\\"line\\":[{\\"timing\\":{\\"every\\":604800000000000},\\"after\\":\\"1999-12-23T00:00:00Z\\",\\"last\\":\\"1999-12-30T00:00:00Z\\",\\"count\\":1,\\"cause\\":\\"backfill\\"}],\\"runs\\":[{\\"id\\":\\"paused-1999-12-23T00:00:00Z\\",\\"incarnation\\":\\"1a8ea6bfd582c728ee0f212cf77470d5\\",\\"at\\":\\"1999-12-23T00:00:00Z\\",\\"cause\\":\\"backfill\\",\\"status\\":\\"Pending\\",\\"sent\\":\\"2000-01-01T00:03:30Z\\"}],\\"startedIn\\":[{\\"after\\":\\"1999-12-17T23:59:59Z\\",\\"last\\":\\"1999-12-23T00:00:00Z\\"}]}}"}');
INSERT INTO taskhub_pinned.instances VALUES (8295212080443819531, 946684800000000, 0, 0, 0, true, false, '@@schedule@queued', 'Dated', 'Running', '{}', '{"instance":{"id":"@@schedule@queued","name":"Dated","status":"Running","incarnation":"b62da1b504aebde990a331842c978ff2","executionId":"b62da1b504aebde990a331842c978ff2","input":"\\"wait\\"","customStatus":"{\\"definition\\":{\\"cron\\":\\"1-3 0 1 1 *\\",\\"overlap\\":\\"queue\\",\\"start\\":{\\"kind\\":\\"ExecutionStarted\\",\\"name\\":\\"Dated\\",\\"typed\\":true}},\\"handled\\":\\"2000-01-01T00:03:00Z\\",\\"started\\":1,\\"skipped\\":1,\\"waiting\\":1,\\"lastRun\\":{\\"id\\":\\"queued-2000-01-01T00:01:00Z\\",\\"incarnation\\":\\"046e311e3a4581a3ad82bbf9c4b37783\\",\\"at\\":\\"2000-01-01T00:01:00Z\\",\\"cause\\":\\"due\\",\\"status\\":\\"Running\\",\\"reported\\":\\"2000-01-01T00:01:00.000001Z\\",\\"sent\\":\\"2000-01-01T00:01:00Z\\"}}","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:03:00Z"},"state":"{\\"needs\\":2,\\"schedule\\":{\\"definition\\":{\\"cron\\":\\"1-3 0 1 1 *\\",\\"overlap\\":\\"queue\\",\\"start\\":{\\"kind\\":\\"ExecutionStarted\\",\\"name\\":\\"Dated\\",\\"typed\\":true}},\\"handled\\":\\"2000-01-01T00:03:00Z\\",\\"started\\":1,\\"skipped\\":1,\\"waiting\\":1,\\"lastRun\\":{\\"id\\":\\"queued-2000-01-01T00:01:00Z\\",\\"incarnation\\":\\"046e311e3a4581a3ad82bbf9c4b37783\\",\\"at\\":\\"2000-01-01T00:01:00Z\\",\\"cause\\":\\"due\\",\\"status\\":\\"Running\\",\\"reported\\":\\"2000-01-01T00:01:00.000001Z\\",\\"sent\\":\\"2000-01-01T00:01:00Z\\"},\\"digest\\":\\"0922d83a49e3ff1471e987fad96e286b\\",\\"line\\":[{\\"timing\\":{\\"cron\\":\\"1-3 0 1 1 *\\"},\\"after\\":\\"2000-01-01T00:01:00Z\\",\\"last\\":\\"2000-01-01T00:02:00Z\\",\\"count\\":1,\\"cause\\":\\"due\\"}],\\"runs\\":[{\\"id\\":\\"queued-2000-01-01T00:01:00Z\\",\\"incarnation\\":\\"046e311e3a4581a3ad82bbf9c4b37783\\",\\"at\\":\\"2000-01-01T00:01:00Z\\",\\"cause\\":\\"due\\",\\"status\\":\\"Running\\",\\"reported\\":\\"2000-01-01T00:01:00.000001Z\\",\\"sent\\":\\"2000-01-01T00:01:00Z\\"}],\\"skips\\":[{\\"first\\":\\"2000-01-01T00:03:00Z\\",\\"last\\":\\"2000-01-01T00:03:00Z\\",\\"count\\":1,\\"reason\\":\\"overlap\\"}],\\"startedIn\\":[{\\"after\\":\\"2000-01-01T00:00:00Z\\",\\"last\\":\\"2000-01-01T00:01:00Z\\"}],\\"wakeAt\\":\\"2001-01-01T00:01:00Z\\"}}"}');
INSERT INTO taskhub_pinned.instances VALUES (3967229316062511639, 946684800000000, 0, 0, 0, true, false, '@@schedule@declared', 'Dated', 'Running', '{}', '{"instance":{"id":"@@schedule@declared","name":"Dated","status":"Running","incarnation":"0c8f22a8b7ac9833812c42f728564090","executionId":"0c8f22a8b7ac9833812c42f728564090","input":"\\"weekly\\"","customStatus":"{\\"definition\\":{\\"cron\\":\\"1 1 * * sat\\",\\"zone\\":\\"Europe/Berlin\\",\\"overlap\\":\\"skip\\",\\"start\\":{\\"kind\\":\\"ExecutionStarted\\",\\"name\\":\\"Dated\\",\\"typed\\":true}},\\"declared\\":true,\\"handled\\":\\"2000-01-01T00:01:00Z\\",\\"started\\":1,\\"lastRun\\":{\\"id\\":\\"declared-2000-01-01T00:01:00Z\\",\\"incarnation\\":\\"bb0f997c7a85f7c112f599d1426f58ef\\",\\"at\\":\\"2000-01-01T00:01:00Z\\",\\"cause\\":\\"due\\",\\"status\\":\\"Completed\\",\\"reported\\":\\"2000-01-01T00:01:00.000001Z\\",\\"sent\\":\\"2000-01-01T00:01:00Z\\"}}","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:01:00.000001Z"},"state":"{\\"needs\\":2,\\"schedule\\":{\\"definition\\":{\\"cron\\":\\"1 1 * * sat\\",\\"zone\\":\\"Europe/Berlin\\",\\"overlap\\":\\"skip\\",\\"start\\":{\\"kind\\":\\"ExecutionStarted\\",\\"name\\":\\"Dated\\",\\"typed\\":true}},\\"declared\\":true,\\"handled\\":\\"2000-01-01T00:01:00Z\\",\\"started\\":1,\\"lastRun\\":{\\"id\\":\\"declared-2000-01-01T00:01:00Z\\",\\"incarnation\\":\\"bb0f997c7a85f7c112f599d1426f58ef\\",\\"at\\":\\"2000-01-01T00:01:00Z\\",\\"cause\\":\\"due\\",\\"status\\":\\"Completed\\",\\"reported\\":\\"2000-01-01T00:01:00.000001Z\\",\\"sent\\":\\"2000-01-01T00:01:00Z\\"},\\"digest\\":\\"d1232ad88185fea70fb77df500a136e1\\",\\"revision\\":946684800000000,\\"line\\":[],\\"runs\\":[{\\"id\\":\\"declared-2000-01-01T00:01:00Z\\",\\"incarnation\\":\\"bb0f997c7a85f7c112f599d1426f58ef\\",\\"at\\":\\"2000-01-01T00:01:00Z\\",\\"cause\\":\\"due\\",\\"status\\":\\"Completed\\",\\"reported\\":\\"2000-01-01T00:01:00.000001Z\\",\\"sent\\":\\"2000-01-01T00:01:00Z\\"}],\\"startedIn\\":[{\\"after\\":\\"2000-01-01T00:00:00Z\\",\\"last\\":\\"2000-01-01T00:01:00Z\\"}],\\"wakeAt\\":\\"2000-01-08T00:01:00Z\\"}}"}');
INSERT INTO taskhub_pinned.instances VALUES (5600377269628558333, 946684860000000, 946684860000001, 0, 4, false, false, 'declared-2000-01-01T00:01:00Z', 'Dated', 'Completed', '{}', '{"instance":{"id":"declared-2000-01-01T00:01:00Z","name":"Dated","status":"Completed","incarnation":"bb0f997c7a85f7c112f599d1426f58ef","executionId":"bb0f997c7a85f7c112f599d1426f58ef","input":"\\"weekly\\"","output":"\\"weekly 2000-01-01 00:01:00\\"","scheduled":{"schedule":"declared","at":"2000-01-01T00:01:00Z"},"createdAt":"2000-01-01T00:01:00Z","updatedAt":"2000-01-01T00:01:00.000001Z","finishedAt":"2000-01-01T00:01:00.000001Z"},"length":4,"state":"{\\"needs\\":2,\\"starter\\":\\"@@schedule@declared\\",\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.instances VALUES (1089747630914905575, 946684860000000, 0, 0, 3, false, false, 'queued-2000-01-01T00:01:00Z', 'Dated', 'Running', '{}', '{"instance":{"id":"queued-2000-01-01T00:01:00Z","name":"Dated","status":"Running","incarnation":"046e311e3a4581a3ad82bbf9c4b37783","executionId":"046e311e3a4581a3ad82bbf9c4b37783","input":"\\"wait\\"","scheduled":{"schedule":"queued","at":"2000-01-01T00:01:00Z"},"createdAt":"2000-01-01T00:01:00Z","updatedAt":"2000-01-01T00:01:00.000001Z"},"length":3,"state":"{\\"needs\\":2,\\"awaits\\":{\\"events\\":[\\"Word\\"]},\\"starter\\":\\"@@schedule@queued\\",\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (4839213157575291718, 3, '2000-01-02 12:00:00.912+00', '2000-01-01 00:00:00+00', '1970-01-01 00:00:00+00', NULL, 1, 0, 0, 0, false, false, '', '', '@@schedule@late', '', '{"id":"ac5ad499f76cb232925e812c24ec6d6a","to":{"instanceId":"@@schedule@late"},"from":{"instanceId":"@@schedule@late","incarnation":"c86c040ae807cf479b5239751dba4f72","executionId":"c86c040ae807cf479b5239751dba4f72"},"event":{"kind":"Wake","time":"2000-01-01T00:00:00Z","grace":30000000000},"due":"2000-01-02T12:00:00.912Z"}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (4839213157575291720, 5, '2000-01-08 00:01:00+00', '2000-01-01 00:01:00+00', '1970-01-01 00:00:00+00', NULL, 2, 0, 0, 0, false, false, '', '', '@@schedule@declared', '', '{"id":"a090d37294551f1c30e589aef32e5ee5","to":{"instanceId":"@@schedule@declared"},"from":{"instanceId":"@@schedule@declared","incarnation":"0c8f22a8b7ac9833812c42f728564090","executionId":"0c8f22a8b7ac9833812c42f728564090"},"event":{"kind":"Wake","time":"2000-01-01T00:01:00Z","grace":30000000000},"due":"2000-01-08T00:01:00Z"}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (4839213157575291725, 10, '2001-01-01 00:01:00+00', '2000-01-01 00:03:00+00', '1970-01-01 00:00:00+00', NULL, 0, 0, 0, 0, false, false, '', '', '@@schedule@queued', '', '{"id":"01a4513d7d558a3686f13c2c31fc54b2","to":{"instanceId":"@@schedule@queued"},"from":{"instanceId":"@@schedule@queued","incarnation":"b62da1b504aebde990a331842c978ff2","executionId":"b62da1b504aebde990a331842c978ff2"},"event":{"kind":"Wake","time":"2000-01-01T00:03:00Z","grace":30000000000},"due":"2001-01-01T00:01:00Z"}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (4839213157575291726, 11, '1970-01-01 00:00:00+00', '2000-01-01 00:03:30+00', '1970-01-01 00:00:00+00', NULL, 1, 0, 0, 0, false, false, '', '', 'paused-1999-12-23T00:00:00Z', '', '{"id":"4f88003841610a46ab8b194f5a6463fe","to":{"instanceId":"paused-1999-12-23T00:00:00Z","incarnation":"1a8ea6bfd582c728ee0f212cf77470d5","executionId":"1a8ea6bfd582c728ee0f212cf77470d5"},"event":{"kind":"ExecutionStarted"},"blob":"paused-1999-12-23T00:00:00Z/1a8ea6bfd582c728ee0f212cf77470d5/message-7a79617ee85c13b3a7fbb9ec3e248efb-ExecutionStarted.json.gz"}');
SELECT pg_catalog.setval('taskhub_pinned.messages_position_seq', 11, true);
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
