// Node BullMQ with its default settings. Usage: node bullmq.js SCENARIO SETTINGS_AS_JSON
const { Queue, Worker } = require('bullmq');

const [scenario, json] = process.argv.slice(2);
const settings = JSON.parse(json);
const connection = { host: '127.0.0.1', port: settings.port };
const seconds = () => Number(process.hrtime.bigint()) / 1e9;
const report = (result) => console.log(JSON.stringify(result));
const dataOf = (n) => ({ n, text: settings.text });

async function timed(work) {
  const queue = new Queue(settings.queue, { connection });
  await queue.waitUntilReady();
  const start = seconds();
  const result = await work(queue);
  report({ seconds: seconds() - start, ...result });
  await queue.close();
}

function serve(handler) {
  new Worker(settings.queue, handler, { connection, concurrency: settings.concurrency });
}

const seen = [];
let start, usage;

function count(job) {
  start ??= seconds();
  usage ??= process.cpuUsage();
  if (seen.push(job.data.n) === settings.jobs) {
    const { user, system } = process.cpuUsage(usage);
    report({ seconds: seconds() - start, cpu: (user + system) / 1e6, distinct: new Set(seen).size });
  }
}

const scenarios = {
  bulk_add: () => timed(async (queue) => {
    for (let first = 0; first < settings.jobs; first += settings.batch) {
      const length = Math.min(settings.batch, settings.jobs - first);
      await queue.addBulk(Array.from({ length }, (_, i) => ({ name: 'job', data: dataOf(first + i) })));
    }
  }),

  single_add: () => timed(async (queue) => {
    for (let n = 0; n < settings.jobs; n++) await queue.add('job', dataOf(n));
  }),

  process: () => serve(async (job) => count(job)),

  fail_some: () => serve(async (job) => {
    if (job.data.n % 5 === 0 && !job.attemptsMade) throw new Error('The mail server is busy.');
    count(job);
  }),

  report_awaiting: () => serve(async (job) => {
    await job.log('Fetched the order.');
    await job.updateProgress(50);
    await job.log('Sent the receipt.');
    count(job);
  }),

  // One connection keeps these in order, and ahead of the job's outcome.
  report_unawaited: () => serve(async (job) => {
    job.log('Fetched the order.');
    job.updateProgress(50);
    job.log('Sent the receipt.');
    count(job);
  }),

  listen() {
    const delays = [];
    serve(async (job) => {
      if (delays.push(seconds() - job.data.sent) === settings.jobs) report({ delays });
    });
  },

  trickle: () => timed(async (queue) => {
    for (let n = 0; n < settings.jobs; n++) {
      await new Promise((resolve) => setTimeout(resolve, 5));
      await queue.add('job', { ...dataOf(n), sent: seconds() });
    }
  }),

  search: () => timed(async (queue) => {
    let hits = 0;
    for (let first = 0; first < settings.jobs; first += 1000) {
      const jobs = await queue.getJobs(['waiting'], first, first + 999);
      hits += jobs.filter((job) => JSON.stringify(job.data).includes(settings.needle)).length;
    }
    return { hits };
  }),

  retry: () => timed(async (queue) => void await queue.retryJobs()),
  clean: () => timed(async (queue) => void await queue.clean(0, 0, 'completed')),
  drain: () => timed(async (queue) => void await queue.drain()),
};

scenarios[scenario]();
