import { NoOpLogger, TaskHubGrpcClient, TaskHubGrpcWorker, whenAll } from "@microsoft/durabletask-js";

const options = { hostAddress: process.env.HUB ?? "localhost:4001", logger: new NoOpLogger() };

async function greet(_ctx, name) {
  return `Hello, ${name}!`;
}

async function* greetAll(ctx, names) {
  return yield whenAll(names.map((name) => ctx.callActivity(greet, name)));
}

const worker = new TaskHubGrpcWorker({ ...options, workItemFilters: "auto" });
worker.addOrchestrator(greetAll);
worker.addActivity(greet);
await worker.start();

const client = new TaskHubGrpcClient(options);
const id = await client.scheduleNewOrchestration(greetAll, ["Oslo", "Lima"]);
const state = await client.waitForOrchestrationCompletion(id);
console.log(state.serializedOutput);

await worker.stop();
await client.stop();
