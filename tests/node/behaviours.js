// What a test's Node worker can do with a job.
const { setTimeout: sleep } = require("node:timers/promises");

exports.behaviours = {
  complete: async () => "done by node",

  echo: async (job) => job.data,

  fail: async (job) => {
    throw new Error(job.data?.error ?? "failed in node");
  },

  // Runs until the test calls `release`.
  hold: async (job, { gate }) => {
    await gate;
    return "released";
  },

  // Returns the results of the job's children, by job key.
  children: (job) => job.getChildrenValues(),

  // Does what the job's data says: {sleep: ms, log, progress, error, failures, fatal, result}.
  obey: async (job, { bullmq }) => {
    const { sleep: ms, log, progress, error, failures = Infinity, fatal, result } = job.data ?? {};
    if (log) await job.log(log);
    if (progress) await job.updateProgress(progress);
    if (ms) await sleep(ms);
    if (fatal) throw new bullmq.UnrecoverableError(fatal);
    if (error && job.attemptsMade < failures) throw new Error(error);
    return result;
  },
};
