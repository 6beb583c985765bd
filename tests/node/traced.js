// BullMQ with bullmq-otel. Prints its spans as JSON. Usage: node traced.js PORT PREFIX add|work
const { trace } = require("@opentelemetry/api");
const { InMemorySpanExporter, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace-base");
const { NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");
const { Queue, Worker } = require("bullmq");
const { BullMQOtel } = require("bullmq-otel");

const [port, prefix, role] = process.argv.slice(2);
const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const connection = { host: "127.0.0.1", port: Number(port) };
const options = { connection, prefix, telemetry: new BullMQOtel({ tracerName: "peer" }) };

async function add() {
  const queue = new Queue("jobs", options);
  await trace.getTracer("peer").startActiveSpan("request", async (span) => {
    await queue.add("single", {});
    await queue.addBulk([{ name: "bulk", data: {} }]);
    await queue.add("omitted", {}, { telemetry: { omitContext: true } });
    await queue.upsertJobScheduler("hourly", { every: 3600000 }, { name: "scheduled" });
    span.end();
  });
  await queue.close();
}

async function work() {
  const handler = async () => trace.getTracer("peer").startSpan("handler").end();
  const worker = new Worker("jobs", handler, options);
  await new Promise((resolve) => worker.once("completed", resolve));
  await worker.close();
}

({ add, work })[role]().then(() => {
  const spans = exporter.getFinishedSpans().map((span) => [span.name, span.spanContext().traceId]);
  process.stdout.write(JSON.stringify(Object.fromEntries(spans)), () => process.exit());
});
