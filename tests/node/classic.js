// Runs classic Bull for the Python tests, and speaks as bridge.js does. Only its Queue's methods.
const Bull = require("bull");
const { behaviours } = require("./behaviours");

const opened = new Map();

function queueAt({ url, prefix, queue }) {
  const key = JSON.stringify([url, prefix, queue]);
  if (!opened.has(key)) opened.set(key, new Bull(queue, url, { prefix }));
  return opened.get(key);
}

const operations = {
  queue: ({ at, method, args }) => queueAt(at)[method](...args),

  startWorker({ at, behaviour }) {
    queueAt(at).process((job) => behaviours[behaviour](job, {}));
  },

  async close() {
    const queues = [...opened.values()];
    opened.clear();
    await Promise.allSettled(queues.map((queue) => queue.close(true)));
  },
};

require("./serve").serve(operations);
