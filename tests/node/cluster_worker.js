// One idle BullMQ worker on a cluster. Usage: node cluster_worker.js PACKAGE PORT PREFIX QUEUE
const { Cluster } = require("ioredis");
const [name, port, prefix, queue] = process.argv.slice(2);
const { Worker } = require(name);

const connection = new Cluster([{ host: "127.0.0.1", port: Number(port) }]);
new Worker(queue, async () => "done", { connection, prefix });
process.stdin.on("end", () => process.exit()).resume();
