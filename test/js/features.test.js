// Each feature of the SDK, against the worker at the address in HUB.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import grpc from "@grpc/grpc-js";
import * as sdk from "@microsoft/durabletask-js";

const { EntityInstanceId, OrchestrationStatus: Status, RetryPolicy, whenAll, whenAny } = sdk;

const options = {
  hostAddress: process.env.HUB,
  logger: new sdk.NoOpLogger(),
  metadataGenerator: async () => {
    const metadata = new grpc.Metadata();
    metadata.set("authorization", `Bearer ${process.env.TASKHUB_TOKEN}`);
    return metadata;
  },
};
const client = new sdk.TaskHubGrpcClient(options);
const worker = new sdk.TaskHubGrpcWorker({ ...options, workItemFilters: "auto" });
const workers = [worker];

const runs = {};
const count = (key) => (runs[key] = (runs[key] ?? 0) + 1);

const activities = {
  echo: (_, value) => value,
  double: (_, n) => 2 * n,
  once: (ctx, key) => count(key),
  flaky: (_, { key, failures }) => {
    if (count(key) <= failures) throw new RangeError(`try ${runs[key]}`);
    return runs[key];
  },
  halfAPair: () => {
    throw new Error("cut \ud83d");
  },
};

const account = (key) => new EntityInstanceId("Account", key);
const retry = (attempts) => new RetryPolicy({ maxNumberOfAttempts: attempts, firstRetryIntervalInMilliseconds: 10 });

const orchestrators = {
  async *call(ctx, { name, input, attempts }) {
    return yield ctx.callActivity(name, input, attempts && { retry: retry(attempts) });
  },
  async *child(ctx, { name, input, id, attempts }) {
    return yield ctx.callSubOrchestrator(name, input, { instanceId: id, retry: attempts && retry(attempts), tags: { b: "child" } });
  },
  async *fanOut(ctx, n) {
    return (yield whenAll(Array.from({ length: n }, (_, i) => ctx.callActivity("double", i)))).reduce((a, b) => a + b);
  },
  async *stable(ctx) {
    const [began, guid] = [ctx.currentUtcDateTime.getTime(), ctx.newGuid()];
    const seen = yield ctx.callActivity("echo", [began, guid]);
    yield ctx.createTimer(0.2);
    return { same: seen[0] === began && seen[1] === guid, waited: ctx.currentUtcDateTime - began };
  },
  async *approval(ctx, seconds) {
    ctx.setCustomStatus({ waiting: true });
    const [event, timer] = [ctx.waitForExternalEvent("Go"), ctx.createTimer(seconds ?? 3600)];
    return (yield whenAny([event, timer])) === event ? event.getResult() : "late";
  },
  async *gather(ctx, got) {
    got.push(yield ctx.waitForExternalEvent("item"));
    if (got.length < 3) return ctx.continueAsNew(got, true);
    return [got, ctx.version];
  },
  async *tell(ctx, id) {
    ctx.sendEvent(id, "go", "told");
  },
  async *family(ctx) {
    return [ctx.parent.name, ctx.parent.instanceId];
  },
  async *saga(ctx, key) {
    const first = yield ctx.callActivity("once", `${key}-first`);
    const second = yield ctx.callActivity("flaky", { key, failures: 2 }, { retry: retry(2) });
    return [first, second];
  },
  async *deposit(ctx, { key, amount }) {
    ctx.entities.signalEntity(account(key), "add", 1);
    return yield ctx.entities.callEntity(account(key), "add", amount);
  },
  async *move(ctx, { from, to, hold }) {
    const lock = yield ctx.entities.lockEntities(account(from), account(to));
    const [a, b] = yield whenAll([from, to].map((key) => ctx.entities.callEntity(account(key), "add", 0)));
    yield ctx.entities.callEntity(account(from), "set", a - 1);
    yield ctx.entities.callEntity(account(to), "set", b + 1);
    if (hold) return yield ctx.waitForExternalEvent("go");
    lock.release();
  },
};

class Account extends sdk.TaskEntity {
  initializeState() {
    return 100;
  }
  add(n) {
    if ((this.state += n) < 0) throw new RangeError("overdrawn");
    return this.state;
  }
  set(n) {
    this.state = n;
  }
  forward(key) {
    this.context.signalEntity(account(key), "add", 7);
    this.context.scheduleNewOrchestration("fanOut", 3, { instanceId: `from-${key}` });
  }
}

const start = (name, input, options) => client.scheduleNewOrchestration(name, input, options);
const finish = async (id) => client.waitForOrchestrationCompletion(await id, true, 90);
const statusOf = async (id) => (await client.getOrchestrationState(id))?.runtimeStatus;
const balance = async (key) => (await client.getEntity(account(key)))?.state;

async function output(id) {
  const state = await finish(id);
  assert.equal(state.runtimeStatus, Status.COMPLETED, state.failureDetails?.message);
  return state.serializedOutput && JSON.parse(state.serializedOutput);
}

async function failure(id) {
  const state = await finish(id);
  assert.equal(state.runtimeStatus, Status.FAILED);
  return state.failureDetails;
}

async function until(get, want) {
  for (const deadline = Date.now() + 90_000; (await get()) !== want; await sleep(50)) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${want} from ${get}`);
  }
}

async function waiting(id, options) {
  await start("approval", undefined, { instanceId: id, ...options });
  return client.waitForOrchestrationStart(id, true, 90);
}

async function all(pages) {
  const items = [];
  for await (const item of pages) items.push(item);
  return items;
}

before(async () => {
  for (const [name, fn] of Object.entries(activities)) worker.addNamedActivity(name, fn);
  for (const [name, fn] of Object.entries(orchestrators)) worker.addNamedOrchestrator(name, fn);
  worker.addNamedEntity("Account", () => new Account());
  await worker.start();
});
after(() => Promise.all([client, ...workers].map((part) => part.stop())));

describe("the SDK", { concurrency: 8 }, () => {
  test("passes values through as they are", async () => {
    for (const input of [undefined, "", 0, { text: "é 🙂 <&>\u0000" }, "x".repeat(1 << 20)]) {
      assert.deepEqual(await output(start("call", { name: "echo", input })), input);
    }
  });

  test("fans out", async () => assert.equal(await output(start("fanOut", 40)), 40 * 39));

  test("has a clock and GUIDs that survive replay", async () => {
    const { same, waited } = await output(start("stable"));
    assert.ok(same && waited >= 200, `${same} ${waited}`);
  });

  test("races an event and a timer", async () => {
    assert.equal((await waiting("race")).serializedCustomStatus, '{"waiting":true}');
    await client.raiseOrchestrationEvent("race", "GO", { ok: 1 });
    assert.deepEqual(await output("race"), { ok: 1 });
    assert.equal(await output(start("approval", 0.1)), "late");
    await client.raiseOrchestrationEvent("race", "go");
    await assert.rejects(client.raiseOrchestrationEvent("nobody", "go"), /not found/);
  });

  test("retries, and keeps a failure's type and stack", async () => {
    assert.equal(await output(start("call", { name: "flaky", input: { key: "r1", failures: 2 }, attempts: 3 })), 3);
    const id = await start("call", { name: "flaky", input: { key: "r2", failures: 9 }, attempts: 2 });
    assert.match((await failure(id)).message, /try 2/);
    const { failureDetails: f } = (await client.getOrchestrationHistory(id)).find((e) => e.type === "TaskFailed");
    assert.equal(f.errorType, "RangeError");
    assert.match(f.stackTrace, /features\.test\.js/);
  });

  test("fails for what cannot be stored, and does not hang", async () => {
    assert.match((await failure(start("call", { name: "halfAPair" }))).message, /cut \uFFFD/);
    assert.match((await failure(start("child", { name: "fanOut", id: "@x" }))).message, /reserved for entities/);
  });

  test("calls children", async () => {
    assert.deepEqual(await output(start("child", { name: "family", id: "kid" }, { instanceId: "mum", tags: { a: "mum", b: "mum" } })), ["child", "mum"]);
    assert.deepEqual((await finish("kid")).tags, { a: "mum", b: "child" });
    const flaky = { name: "flaky", input: { key: "c1", failures: 1 } };
    assert.equal(await output(start("child", { name: "call", input: flaky, attempts: 2 })), 2);
    await waiting("taken");
    assert.match((await failure(start("child", { name: "fanOut", input: 1, id: "taken" }))).message, /already running/);
  });

  test("continues as new with its events and version", async () => {
    const id = await start("gather", [], { version: "2.0" });
    for (const item of [1, 2, 3]) await client.raiseOrchestrationEvent(id, "item", item);
    assert.deepEqual(await output(id), [[1, 2, 3], "2.0"]);
  });

  test("sends an event as it ends", async () => {
    await waiting("listener");
    await start("tell", "listener");
    assert.equal(await output("listener"), "told");
  });

  test("starts later", async () => {
    const id = await start("approval", undefined, { startAt: new Date(Date.now() + 3600_000) });
    await client.raiseOrchestrationEvent(id, "go");
    const startAt = new Date(Date.now() + 1000);
    assert.ok((await finish(start("fanOut", 1, { startAt }))).lastUpdatedAt >= startAt);
    assert.equal(await statusOf(id), Status.PENDING);
  });

  test("suspends and resumes", async () => {
    await waiting("paused");
    await client.suspendOrchestration("paused");
    await until(() => statusOf("paused"), Status.SUSPENDED);
    await client.raiseOrchestrationEvent("paused", "go", 1);
    await sleep(300);
    assert.equal(await statusOf("paused"), Status.SUSPENDED);
    await client.resumeOrchestration("paused");
    assert.equal(await output("paused"), 1);
  });

  test("terminates and purges a family", async () => {
    await start("child", { name: "approval", id: "t-kid" }, { instanceId: "t-mum" });
    await until(() => statusOf("t-kid"), Status.RUNNING);
    await assert.rejects(client.purgeOrchestration("t-mum"), /not finished/);
    await client.terminateOrchestration("t-mum", sdk.terminateOptions({ output: { why: 1 }, recursive: true }));
    const [mum, kid] = [await finish("t-mum"), await finish("t-kid")];
    assert.deepEqual([mum.runtimeStatus, kid.runtimeStatus, mum.serializedOutput, mum.failureDetails], [Status.TERMINATED, Status.TERMINATED, '{"why":1}', undefined]);
    assert.equal((await client.purgeOrchestration("t-mum", { recursive: true })).deletedInstanceCount, 2);
    assert.equal((await client.purgeOrchestration("t-mum")).deletedInstanceCount, 0);
    assert.deepEqual([await statusOf("t-kid"), await finish("t-kid"), await client.getOrchestrationHistory("t-kid")], [undefined, undefined, []]);
  });

  test("reuses an ID and restarts", async () => {
    await waiting("again");
    await assert.rejects(start("fanOut", 2, { instanceId: "again" }), /already exists/);
    await assert.rejects(client.restartOrchestration("again"));
    await client.raiseOrchestrationEvent("again", "go");
    await finish("again");
    assert.equal(await output(start("call", { name: "once", input: "again" }, { instanceId: "again" })), 1);
    assert.equal(await output(client.restartOrchestration("again")), 2);
    const fresh = await client.restartOrchestration("again", true);
    assert.deepEqual([fresh === "again", await output(fresh)], [false, 3]);
  });

  test("rewinds through a child and past a retry policy", async () => {
    const id = await start("child", { name: "saga", input: "w" });
    await failure(id);
    await client.rewindInstance(id, "fixed");
    assert.deepEqual(await output(id), [1, 3]);
    assert.equal(runs["w-first"], 1);
    await assert.rejects(client.rewindInstance(id, "again"));
  });

  test("reads a history", async () => {
    const id = await start("call", { name: "double", input: 4 });
    await finish(id);
    const events = await client.getOrchestrationHistory(id);
    assert.deepEqual(events.map((e) => e.type), ["OrchestratorStarted", "ExecutionStarted", "TaskScheduled", "OrchestratorStarted", "TaskCompleted", "ExecutionCompleted"]);
    assert.deepEqual([events[2].eventId, events[2].input, events[4].result], [1, "4", "8"]);
    assert.match(events[1].orchestrationInstance.executionId, /^[0-9a-f]{32}$/);
  });

  test("queries in pages", async () => {
    const from = new Date(Date.now() - 1000);
    const ids = ["q-1", "q-2", "q-3", "q-4", "q-5"];
    await Promise.all(ids.map((instanceId) => finish(start("fanOut", 2, { instanceId }))));
    await waiting("q-live");
    const query = { instanceIdPrefix: "q-", statuses: [Status.COMPLETED], createdFrom: from, pageSize: 2, fetchInputsAndOutputs: true };
    const pages = await all(client.getAllInstances(query).asPages());
    assert.deepEqual(pages.map((page) => page.values.length), [2, 2, 1]);
    assert.deepEqual(pages.flatMap((page) => page.values.map((s) => s.instanceId + s.serializedOutput)), ids.map((id) => id + 2));
    const listed = [];
    for (let page; !page || page.continuationToken; listed.push(...page.values)) {
      page = await client.listInstanceIds({ completedTimeFrom: from, pageSize: 4, lastInstanceKey: page?.continuationToken });
    }
    assert.deepEqual(listed.filter((id) => id.startsWith("q-")).sort(), ids);
  });

  test("signals, calls, lists and deletes entities", async () => {
    assert.equal(await output(start("deposit", { key: "e@1", amount: 10 })), 111);
    assert.match((await failure(start("deposit", { key: "e@1", amount: -500 }))).message, /overdrawn/);
    assert.equal(await balance("e@1"), 112);
    await client.signalEntity(account("e@1"), "set", 0, { signalTime: new Date(Date.now() + 3600_000) });
    await Promise.all(Array.from({ length: 40 }, () => client.signalEntity(account("e@1"), "add", 1)));
    await client.signalEntity(account("e@1"), "forward", "e@2");
    assert.equal(await until(() => balance("e@2"), 107).then(() => balance("e@1")), 152);
    await until(() => statusOf("from-e@2"), Status.COMPLETED);
    const states = async () => (await all(client.getEntities({ instanceIdStartsWith: "ACCOUNT@e@", includeState: true, pageSize: 1 }))).map((e) => e.state);
    assert.deepEqual(await states(), [152, 107]);
    await client.signalEntity(account("e@2"), "delete");
    await until(() => balance("e@2"), undefined);
    assert.deepEqual(await states(), [152]);
    assert.equal((await client.cleanEntityStorage()).emptyEntitiesRemoved, 1);
  });

  test("locks entities, and frees them when the holder ends", async () => {
    await Promise.all(["ab", "bc", "ca", "ba", "ab", "ab"].map(([from, to]) => output(start("move", { from, to }))));
    assert.deepEqual(await Promise.all([..."abc"].map(balance)), [99, 101, 100]);
    await start("move", { from: "a", to: "b", hold: true }, { instanceId: "holder" });
    await until(() => balance("b"), 102);
    await client.signalEntity(account("b"), "add", 1000);
    await until(async () => (await client.getEntity(account("b"))).backlogQueueSize, 1);
    assert.equal((await client.getEntity(account("b"))).lockedBy, "holder");
    await client.raiseOrchestrationEvent("holder", "go");
    await until(() => balance("b"), 1102);
  });

  test("routes by version, and holds what no worker has", async () => {
    const ids = await Promise.all(["1", "2", "3"].map((version) => start("versioned", undefined, { version })));
    for (const [version, workItemFilters] of [["1", "auto"], ["2", { orchestrations: [{ name: "versioned" }] }]]) {
      const w = new sdk.TaskHubGrpcWorker({ ...options, workItemFilters, versioning: { version, matchStrategy: sdk.VersionMatchStrategy.Strict } });
      w.addNamedOrchestrator("versioned", async () => version);
      workers.push(w);
      await w.start();
    }
    assert.deepEqual([await output(ids[0]), await output(ids[1]), await statusOf(ids[2])], ["1", "2", Status.PENDING]);
  });

  test("needs the token", async () => {
    const stranger = new sdk.TaskHubGrpcClient({ ...options, metadataGenerator: undefined });
    await assert.rejects(stranger.getOrchestrationState("race"), /UNAUTHENTICATED/);
    await stranger.stop();
  });
});

describe("at last, the SDK", () => {
  test("purges by filter, and spares what is live", async () => {
    const criteria = new sdk.PurgeInstanceCriteria();
    criteria.setCreatedTimeFrom(new Date(0));
    assert.ok((await client.purgeOrchestration(criteria)).deletedInstanceCount > 30);
    const left = await all(client.getAllInstances());
    assert.deepEqual([...new Set(left.map((s) => s.runtimeStatus))].sort(), [Status.RUNNING, Status.PENDING].sort());
  });

  test("leaves for another worker what one without filters does not have", async () => {
    const bare = new sdk.TaskHubGrpcWorker(options);
    bare.addNamedActivity("unrelated", () => 0);
    workers.push(bare);
    await bare.start();
    const ids = await Promise.all([start("call", { name: "ship" }), start("elsewhere")]);
    await client.signalEntity(new EntityInstanceId("Depot", "a"), "add", 5);
    await sleep(1000);

    const able = new sdk.TaskHubGrpcWorker(options);
    able.addNamedActivity("ship", () => "shipped");
    able.addNamedOrchestrator("elsewhere", async () => "found");
    able.addNamedEntity("Depot", () => new Account());
    workers.push(able);
    await able.start();
    assert.deepEqual(await Promise.all(ids.map(output)), ["shipped", "found"]);
    await until(async () => (await client.getEntity(new EntityInstanceId("Depot", "a")))?.state, 105);
  });
});
