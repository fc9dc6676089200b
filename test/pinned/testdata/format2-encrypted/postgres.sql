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
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:00+00', '^encrypted', 'This hub holds encrypted data. Without this blob it would let a process with no key write in clear.\012');
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:00+00', 'speaker/series/ca7dff2ed94a47f14d7acb9f31ca0c10/reply-382a92e22dcf4aafcf39b8ff218d71f0.json', 'taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eGs0fqZ1t6IxmkpAOe7I5uuo1UW9OXh4Opkx9bHsXnY7-YS4FhnNA5MSLzjxzpsaPblszsH6u_k8ADDMlU_O3UksfvUk');
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:00+00', 'speaker/ca7dff2ed94a47f14d7acb9f31ca0c10/progress-c5d1a73790a09c0c1357d374bbff961a.json', 'taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eG33huz1NbhouIepum47tb6UK2HQv4_k8XQzrrdzFolSHnAYQjv_TwOWeidhlTtq8uSQ1kR6JUkQxHg9shTQCH4LtHCNhHuTpVlLLFjvPTE');
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:00+00', 'speaker/series/ca7dff2ed94a47f14d7acb9f31ca0c10/stream-72c260757120fbfa92d0e6960173663b-b0a422a0de4af8203cfaa0ba6a5780c3-0.json', 'taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eH8ueI6hs8q2ou_yvMTpg3Nw--dOGrbOERIHjvrLSULToNFG7z_CtlmF6slTrqQ0WpleJFpZ7PIy3ntM9RERT9xjaTBrMIWjWjAkhQOp7ssGeZkBTdeuusrnm9tUd4Ju4URCuN4sD2yZ7XQ-RU5mGVrDUjtuk0MbBa3lnZsVwiTypy_-3IIE7LcG4j-Bpci80edcejsgzgJDdNLwgjcHi9EpPmWFDxmFzuVK4RN5z5WoGQrO9a1jEz5uctTDF7j1sptDYp0A3onssSisIeOX');
INSERT INTO taskhub_pinned.blobs VALUES ('2000-01-01 00:00:30+00', 'large/022e51691b1bcc8ba2e8054c984990aa/history-18557d7bd87e3fb9da9eed3c487344bd-Payload.json.gz', '\037\213\010\000\000\000\000\000\004\377\004\300\327\322k@\000\000\340''2\243\223s\027\242''\254\250q\363\017\026\253\267]!O\177>\234\357="\305\277j*\267k\301\025\374\307\327y)\321\245\360o\203\036Oh]7\364;\332yzHM\236\2574\337>\222\032\275y\004\264M\313\260\2760\012\377\232P=\224\366\217\355\3444;[\311\367\236%\3474\213$\355\272(?L\265:\215\223\327B\351c;\033!\223~\035\237U\275\371\203\212\264\230\035s%\240_QA\006;\360\335*\262o\237\017\020\223\301\264t8\001\034''\241\372\251\3258\306\201\024\373\246\261U\360\030\231\204)"o\227\271JP''S\344\243$+.\253\013\317\015\177A\260\255@&''0\005\023xJAl!\266\244\245aZg\\h\376\002^\2703\035\214\313[?F\314\212\345&\244\276fl\333\270\026\264\210U\255\326y\354_\351.\364a\322\354\202\031yg\3673\022\373o\352\235\016\375:\035\214\006\260"\375\263u\374vX6\264o\277A\317\237(HG\233\316~$h\334\023@\272\365L\330\210\323\353\\(\002o\012\032o\217\200\227L\350_\311\302\255\341\273\261\021Xd\324\327a\245\261\007E&QV\3527\244\024\327\210P\273\350\244p\301\345\336-M\200\226\332\215G{\262\037\206\035\243\266R1o\214[\025\336_t\246(.0o5(\356?\\P\223\326\371f\246\002\014\233\357\376)\231\277E\0238''\357\2602\210>\262f\343\351\263\335\233}\214\355\252\377<\3217\373\202\211\300\2376\306\013=\275\313H\314\245\353\273\341$\373t\317\202\241\357\024\017\230\225\222\330\252%\270\350i\264\270\330Y\035p\322{\201\307\302\235\011\370S2Q\365\222\275#\343\237\207\011-Q\033\267il}\211~K\347z\360j\032\212\331Q\246\207\206\201\257\266\245\200\330\006\373\324\177\016{\310^\006AO\370C\326\335j\327Y\316\311\272 \030*\306\015\012#\312_}\372\314\213I\030\2675|,\220\224:\001\016\274\004S\035\2073\231\215v\356p\220\005\217\017\012gC\355\023e\207\272\026)$\225\254\300k\012"gH:\2461\254\012(\332\250_+wxL\373v\317M\347\210(3\0319"l\234\237\345\312\241\230\371\311\263\250r\302\2544\241\313\314\356\227P5k\355`\017\303ZU\0367\275`\3545\245\352Vl\264g\256\212X\357\236\274\301\251\216''\317\370=h\021\341|\332\311\334\364\340GAQ~/&\344\330\274"A\336\260Z\223e&9\024\035\177\2712\033\336m\022\222`\371\321p\330\013\252\230?\307\243\360\\!\260\221E\322\314\344Dx\365;=\225o"\362\326+\366\327*~\355\354\372\375\242\3505\313\250\312\343\345]\3378P\370\365{h"\316z\007\370\234"\241\022K\255\022\264\334\251\005J\270\370\016\360W\3079\323=\314CG|\330I\354\315vQ=\307w\273\323=\016\202%\236tT;\273\014\360\236.\336y4\323"N\3164\037M\250\011\370(\352\260Uxfb\325@\226\267\376fE\335\272~\244\277\364\246|{j8\216\037\036\005\030\0063\203S\015u\210\244\241\255\311\337\005^\221\335\210\032\264"\227\345\2274\243YmP\330j\275\003S\322&vf\373R\376,\216\312\210\316\375\2577\036\332\374~\245\364"\256\032\373\222\030Wu\257v\033\252Xm\251\305y\304|s\267\011d\324\322\373\206[\370\376]A\244z\300\275\217\351\016\217.*\276\220\237\277\377\003\000\000\377\377\275S>4\307\004\000\000');
INSERT INTO taskhub_pinned.documents VALUES ('board', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('default', 3, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('intent', 3, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 0, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 1, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 2, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('ownership', 3, 0, '{}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 3, 737334614082495655, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:30Z","expires":"2000-01-01T00:00:35Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 1, 6135094830832683393, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:30Z","expires":"2000-01-01T00:00:35Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 2, 6096291929192594233, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:30Z","expires":"2000-01-01T00:00:35Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('table', 0, 8050333503688825861, '{"format":2,"since":"2000-01-01T00:00:00Z","renewed":"2000-01-01T00:00:30Z","expires":"2000-01-01T00:00:35Z"}');
INSERT INTO taskhub_pinned.documents VALUES ('app', 0, 5146876425497204989, '{"kind":"app","partition":0,"version":"f0102a6004a2aab018d8be8672ff1d8d","holder":"default","token":"default","since":"2000-01-01T00:00:00Z","epoch":1,"expires":"2000-01-01T00:00:37.166666Z"}');
INSERT INTO taskhub_pinned.history VALUES (0, 'speaker', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"ExecutionStarted","time":"2000-01-01T00:00:00Z","name":"Speaker","payload":"taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eFh2fbwC4uYRLhWgNfzIkUgBnUDts61mHyQUuvumbBY","target":{"instanceId":"speaker","incarnation":"ca7dff2ed94a47f14d7acb9f31ca0c10","executionId":"ca7dff2ed94a47f14d7acb9f31ca0c10"},"typed":true}\012{"kind":"RequestReceived","time":"2000-01-01T00:00:00Z","name":"Repeat","payload":"taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eC3wVj9FIDwApur34oeUbVe2GY6kjKr0s-F7msPwLcL9OVg","requestId":"382a92e22dcf4aafcf39b8ff218d71f0","typed":true}\012{"kind":"RequestAnswered","time":"2000-01-01T00:00:00Z","name":"Repeat","payload":"taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eD7HoHZ23s3Olw0ZRZ7d4-pluQSAMVBIYv3x7wDXIJ2fgj8","requestId":"382a92e22dcf4aafcf39b8ff218d71f0","typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.history VALUES (5, 'speaker', '{"kind":"OrchestratorStarted","time":"2000-01-01T00:00:00Z","strict":true}\012{"kind":"RequestReceived","time":"2000-01-01T00:00:00Z","name":"Repeat","payload":"taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eAxn22Z_4dU8kyZMGmzsW4Q5pYd_3TJC1pOc9M1S1hd2rP4","requestId":"906558ec59480cdaaab6bc3871673654","typed":true}\012{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","step":1,"name":"Speak","payload":"taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eK37vkMy6Dr0L0zZ1ABzOYk8NJfbRi-ul1I6Zix4qMDN2ic","heartbeat":3600000000000,"typed":true}\012{"kind":"OrchestratorCompleted","time":"2000-01-01T00:00:00Z"}\012');
INSERT INTO taskhub_pinned.horizon VALUES (714824573697872897, 0);
INSERT INTO taskhub_pinned.hub VALUES (2, 933672924539712384, 'Pinned', 4, false, '2000-01-01 00:00:00+00', '');
INSERT INTO taskhub_pinned.instances VALUES (1962298721437064357, 946684800000000, 0, 0, 9, false, false, 'speaker', 'Speaker', 'Running', '{}', '{"instance":{"id":"speaker","name":"Speaker","status":"Running","requests":1,"incarnation":"ca7dff2ed94a47f14d7acb9f31ca0c10","executionId":"ca7dff2ed94a47f14d7acb9f31ca0c10","input":"taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eOoEgkZjOX6qC5y_hTKKHz_epTuam0FGgbErntpLmoc","createdAt":"2000-01-01T00:00:00Z","updatedAt":"2000-01-01T00:00:00.000002Z"},"length":9,"state":"{\\"needs\\":2,\\"bytes\\":20,\\"awaits\\":{},\\"typedInput\\":true,\\"requests\\":{\\"906558ec59480cdaaab6bc3871673654\\":{\\"name\\":\\"Repeat\\",\\"taken\\":true}},\\"series\\":\\"ca7dff2ed94a47f14d7acb9f31ca0c10\\",\\"streams\\":{\\"Spoken\\":{\\"length\\":3,\\"nextPage\\":1,\\"tail\\":{\\"offset\\":2,\\"chunks\\":[{\\"writer\\":\\"ca7dff2ed94a47f14d7acb9f31ca0c10:1\\",\\"values\\":[\\"taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eE3lRcBB2pvafqNLPwGgU4uU7RVeR8P4ZTdElfgbnz7xeEHI7ifeQ8o\\"]}]},\\"tailBytes\\":71}},\\"writers\\":{\\"ca7dff2ed94a47f14d7acb9f31ca0c10:1\\":{\\"next\\":{\\"sent\\":\\"2000-01-01T00:00:00Z\\",\\"workItem\\":\\"1srwjrrsvbu1\\",\\"delivery\\":1,\\"number\\":1},\\"heardAt\\":\\"2000-01-01T00:00:00Z\\",\\"streams\\":{\\"Spoken\\":true}}}}"}');
INSERT INTO taskhub_pinned.instances VALUES (5357222259998920185, 946684830000000, 0, 0, 0, false, false, 'large', 'Echo', 'Pending', '{}', '{"instance":{"id":"large","name":"Echo","status":"Pending","incarnation":"022e51691b1bcc8ba2e8054c984990aa","executionId":"022e51691b1bcc8ba2e8054c984990aa","input":{"blob":"large/022e51691b1bcc8ba2e8054c984990aa/history-18557d7bd87e3fb9da9eed3c487344bd-Payload.json.gz"},"createdAt":"2000-01-01T00:00:30Z","updatedAt":"2000-01-01T00:00:30Z"},"state":"{\\"typedInput\\":true}"}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (236828083884434857, 4, '1970-01-01 00:00:00+00', '2000-01-01 00:00:00+00', '1970-01-01 00:00:00+00', NULL, -1, 0, 0, 1, false, false, '', 'Speak', '', 'speaker', '{"id":"af345f5f660f9147a3e3ce00d96187b1","to":{"instanceId":"speaker","incarnation":"ca7dff2ed94a47f14d7acb9f31ca0c10","executionId":"ca7dff2ed94a47f14d7acb9f31ca0c10"},"from":{"executionId":"self"},"event":{"kind":"TaskScheduled","time":"2000-01-01T00:00:00Z","step":1,"name":"Speak","payload":"taskhub:encrypted:4fac70c5:rdO4u0FFGFAhs40lXH44eJxUtNXNcGpOM0ru31sIyZodIwynwJ_XhbWPYnIrfn_4u9w","heartbeat":3600000000000,"typed":true},"returns":1,"begun":true}');
INSERT INTO taskhub_pinned.messages OVERRIDING SYSTEM VALUE VALUES (236828083884434859, 6, '1970-01-01 00:00:00+00', '2000-01-01 00:00:30+00', '1970-01-01 00:00:00+00', NULL, 0, 0, 0, 0, false, false, '', '', 'large', 'large', '{"id":"eb1a3dd1832fe93f11557dbc09c9f832","to":{"instanceId":"large","incarnation":"022e51691b1bcc8ba2e8054c984990aa","executionId":"022e51691b1bcc8ba2e8054c984990aa"},"from":{"executionId":"self"},"event":{"kind":"Wake","time":"2000-01-01T00:00:30Z"}}');
INSERT INTO taskhub_pinned.seen VALUES (946684800000000, 'speaker', '382a92e22dcf4aafcf39b8ff218d71f0');
INSERT INTO taskhub_pinned.seen VALUES (946684800000000, 'speaker', '906558ec59480cdaaab6bc3871673654');
SELECT pg_catalog.setval('taskhub_pinned.messages_position_seq', 6, true);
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
