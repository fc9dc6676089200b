// The worker of the fan-out benchmark. It ends when its input closes.
import { NoOpLogger, TaskHubGrpcWorker, whenAll } from "@microsoft/durabletask-js";

const worker = new TaskHubGrpcWorker({ hostAddress: process.argv[2], logger: new NoOpLogger() });

worker.addNamedActivity("Step", async (_ctx, n) => n);
worker.addNamedOrchestrator("FanOut", async function* (ctx, size) {
  const calls = Array.from({ length: size }, (_, i) => ctx.callActivity("Step", i));
  const results = yield whenAll(calls);
  return results.filter((result, i) => result === i).length;
});
await worker.start();

process.stdin.on("end", () => process.exit());
process.stdin.resume();
