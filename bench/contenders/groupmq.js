// GroupMQ with its default settings. Usage: node groupmq.js SCENARIO SETTINGS_AS_JSON
const Redis = require('ioredis');

const [scenario, json] = process.argv.slice(2);
const settings = JSON.parse(json);
const seconds = () => Number(process.hrtime.bigint()) / 1e9;
const report = (result) => console.log(JSON.stringify(result));

import('groupmq').then(async ({ Queue, Worker }) => {
  const redis = new Redis({ host: '127.0.0.1', port: settings.port, maxRetriesPerRequest: null });
  const queue = new Queue({ redis, namespace: settings.queue });
  await redis.ping();
  let start = seconds();

  if (scenario === 'add') {
    // It has no bulk add, so a batch is that many adds in flight.
    const add = (n) => queue.add({ groupId: `g${n % settings.groups}`, data: { n, text: settings.text } });
    for (let first = 0; first < settings.jobs; first += settings.batch) {
      const length = Math.min(settings.batch, settings.jobs - first);
      await Promise.all(Array.from({ length }, (_, i) => add(first + i)));
    }
    return report({ seconds: seconds() - start });
  }

  const seen = [];
  const handler = async (job) => {
    if (!seen.length) start = seconds();
    if (seen.push(job.data.n) === settings.jobs) report({ seconds: seconds() - start, distinct: new Set(seen).size });
  };
  new Worker({ queue, handler, concurrency: settings.concurrency }).run();
});
