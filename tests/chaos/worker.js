// A BullMQ worker in a chaos run. Its one argument is JSON; worker.py is its twin.
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const need = require("node:module").createRequire(`${__dirname}/../node/`);
const { Worker } = need("bullmq");

const { redis, directory, name, prefix, slots, lease } = JSON.parse(process.argv[2]);
const ledger = fs.openSync(`${directory}/${process.pid}.jsonl`, "a");

function write(kind, job, more) {
  const run = { queue: job.queueName, id: job.id, run: job.attemptsStarted };
  fs.writeSync(ledger, `${JSON.stringify({ kind, at: Date.now(), ...run, ...more })}\n`);
}

async function handle(job) {
  write("started", job, { claimed: job.processedOn, worker: name, key: job.data.key });
  if (job.data.sleep) await sleep(job.data.sleep);
  if (job.queueName === "capped") write("ended", job);
  if (job.attemptsMade < (job.data.failures ?? 0)) throw new Error(`run ${job.attemptsStarted}`);
  return `run ${job.attemptsStarted}`;
}

function connect() {
  const host = "127.0.0.1";
  const soon = () => 100;
  if (!redis.cluster) return { host, ...redis, retryStrategy: soon, sentinelRetryStrategy: soon };
  const nodes = redis.cluster.map((port) => ({ host, port }));
  return new (need("ioredis").Cluster)(nodes, { clusterRetryStrategy: soon });
}

for (const [queue, concurrency] of Object.entries(slots)) {
  const worker = new Worker(queue, handle, {
    connection: connect(),
    prefix,
    name,
    concurrency,
    lockDuration: lease,
    stalledInterval: lease,
    maxStalledCount: 1000,
    runRetryDelay: 200,
  });
  worker.on("error", (error) => console.error(`${queue}: ${error.message}`));
}

process.on("unhandledRejection", (error) => console.error(error));
process.stdin.on("end", () => process.exit(1)).resume();
