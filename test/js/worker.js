// A worker that shares a hub with Go code, and that the tests kill.
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { EntityInstanceId, NoOpLogger, TaskEntity, TaskHubGrpcWorker } from "@microsoft/durabletask-js";

const worker = new TaskHubGrpcWorker({ hostAddress: process.argv[2], workItemFilters: "auto", logger: new NoOpLogger() });

worker.addNamedActivity("JSBook", async (ctx, ms) => {
  appendFileSync("ledger", `${ctx.orchestrationId}:${ctx.taskId} ${process.pid} ${Date.now() * 1000}\n`);
  await sleep(ms);
  return 1;
});
worker.addNamedOrchestrator("JSMain", async function* (ctx, ms) {
  let sum = 0;
  for (let i = 0; i < 3; i++) sum += yield ctx.callActivity("JSBook", ms);
  return sum;
});

class Refused extends Error {
  name = "Refused";
}
worker.addNamedActivity("JSRefuse", () => {
  throw new Refused("no");
});

class Total extends TaskEntity {
  initializeState() {
    return 0;
  }
  add(n) {
    return (this.state += n);
  }
}
worker.addNamedEntity("Total", () => new Total());

// It uses an activity, a child and an entity that are written in Go.
worker.addNamedOrchestrator("JSAcross", async function* (ctx) {
  const counter = new EntityInstanceId("Counter", "shared");
  const results = [yield ctx.callActivity("Book", 0), yield ctx.callSubOrchestrator("Main", 0)];
  const lock = yield ctx.entities.lockEntities(counter, new EntityInstanceId("Total", "shared"));
  results.push(yield ctx.entities.callEntity(counter, "Add", 5));
  try {
    yield ctx.entities.callEntity(counter, "Add", -100);
  } catch (e) {
    results.push(e.failureDetails.errorType);
  }
  lock.release();
  return results.join(" ");
});

await worker.start();
process.on("SIGTERM", () => worker.stop().then(() => process.exit(0)));
