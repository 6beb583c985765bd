// Runs real BullMQ for the Python tests: one JSON request a line in, one JSON reply a line out.
// Usage: node bridge.js PACKAGE, where PACKAGE is one of the BullMQ versions in package.json.
const { randomUUID } = require("node:crypto");
const Redis = require("ioredis");
const bullmq = require(process.argv[2]);
// The cron parser that this BullMQ uses: version 4 or 5.
const parser = require(require.resolve("cron-parser", { paths: [require.resolve(process.argv[2])] }));
const parseCron = (...given) =>
  parser.CronExpressionParser?.parse(...given) ?? parser.parseExpression(...given);
const { behaviours } = require("./behaviours");

// Everything that one test opened. `close` ends it.
let opened = new Map();
const claimed = new Map();

function once(key, create) {
  const text = JSON.stringify(key);
  if (!opened.has(text)) opened.set(text, create());
  return opened.get(text);
}

function quiet(emitter) {
  // Tests stop servers on purpose; a call that fails still reports its own error.
  emitter.on("error", () => {});
  return emitter;
}

function settings({ url, prefix }) {
  const address = url.replace(/^unix:\/\//, "");
  const create = () => quiet(new Redis(address, { maxRetriesPerRequest: null }));
  return { connection: once(["redis", url], create), prefix };
}

function queueAt({ options, ...at }) {
  // `repeatAfter` stands for a custom repeatStrategy: so many ms on, whatever the pattern says.
  const strategy = options?.repeatAfter && { settings: { repeatStrategy: (ms) => ms + options.repeatAfter } };
  const create = () => quiet(new bullmq.Queue(at.queue, { ...settings(at), ...options, ...strategy }));
  return once(["queue", at, options], create);
}

function manualWorker(at, options) {
  const all = { ...settings(at), autorun: false, skipStalledCheck: true, ...options };
  return once(["manual", at, options], () => quiet(new bullmq.Worker(at.queue, null, all)));
}

async function jobAt(at, id) {
  const job = await queueAt(at).getJob(id);
  if (!job) throw new Error(`Missing job ${id}`);
  return job;
}

function claimedJob(at, id) {
  const job = claimed.get(JSON.stringify([at, id]));
  if (!job) throw new Error(`Job ${id} was not claimed here`);
  return job;
}

const operations = {
  queue: ({ at, method, args }) => queueAt(at)[method](...args),

  job: async ({ at, id, method, args }) => (await jobAt(at, id))[method](...args),

  flow: ({ at, method, args }) =>
    once(["flow", at], () => quiet(new bullmq.FlowProducer(settings(at))))[method](...args),

  async claim({ at, options }) {
    const token = randomUUID();
    const job = await manualWorker(at, options).getNextJob(token, { block: false });
    if (!job) {
      // A worker that has met a rate limit stops asking Redis, so the next claim gets a new one.
      const key = JSON.stringify(["manual", at, options]);
      opened.set(token, opened.get(key)).delete(key);
      return null;
    }
    job.token = token;
    claimed.set(JSON.stringify([at, job.id]), job);
    return { ...job.toJSON(), token };
  },

  async complete({ at, id, result }) {
    const job = claimedJob(at, id);
    await job.moveToCompleted(result, job.token, false);
  },

  async fail({ at, id, reason, retry }) {
    const job = claimedJob(at, id);
    const error = retry ? new Error(reason) : new bullmq.UnrecoverableError(reason);
    await job.moveToFailed(error, job.token, false);
  },

  async startWorker({ at, behaviour, options }) {
    const handle = randomUUID();
    const record = { runs: [], errors: [] };
    const behave = behaviours[behaviour];
    const gate = new Promise((resolve) => (record.release = resolve));
    const run = async (job) => {
      const entry = { id: job.id, name: job.name, data: job.data, started: Date.now() };
      record.runs.push(entry);
      try {
        return await behave(job, { gate, bullmq });
      } finally {
        entry.ended = Date.now();
      }
    };
    const worker = new bullmq.Worker(at.queue, run, { ...settings(at), ...options });
    worker.on("error", (error) => record.errors.push(error.message));
    opened.set(handle, Object.assign(worker, { record }));
    await worker.waitUntilReady();
    return handle;
  },

  workerRecord: ({ handle }) => opened.get(handle).record,

  releaseWorker: ({ handle }) => opened.get(handle).record.release(),

  pauseWorker: ({ handle }) => opened.get(handle).pause(true),

  waitUntilFinished: async ({ at, id, ttl }) => {
    const create = () => quiet(new bullmq.QueueEvents(at.queue, settings(at)));
    return (await jobAt(at, id)).waitUntilFinished(once(["events", at], create), ttl);
  },

  stopWorker: ({ handle, force }) => opened.get(handle).close(force),

  // For each case, the next `count` times in ms, or the parser's error.
  cron: ({ cases }) =>
    cases.map(({ pattern, tz, after, count }) => {
      const times = [];
      try {
        // Parsed afresh for each run, as a scheduler does.
        for (let time = after; times.length < count; times.push(time)) {
          const options = { currentDate: new Date(time), tz };
          time = parseCron(pattern, options).next().getTime();
        }
        return { times };
      } catch (error) {
        return { times, error: error.message };
      }
    }),

  async close() {
    const things = [...opened.values()];
    opened = new Map();
    claimed.clear();
    const closing = things.filter((thing) => thing.close).map((thing) => thing.close(true));
    // Closing waits for Redis, which the test may have stopped.
    await Promise.race([Promise.allSettled(closing), new Promise((go) => setTimeout(go, 2000))]);
    things.filter((thing) => thing instanceof Redis).forEach((client) => client.disconnect());
  },
};

require("./serve").serve(operations);
