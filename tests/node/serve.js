// One JSON request a line in, one JSON reply a line out. The process ends when its input closes.
const readline = require("node:readline");

exports.serve = (operations) => {
  async function answer(line) {
    const request = JSON.parse(line);
    try {
      return JSON.stringify({ result: (await operations[request.op](request)) ?? null });
    } catch (error) {
      return JSON.stringify({ error: error.message });
    }
  }

  process.on("unhandledRejection", (error) => console.error(error));
  readline
    .createInterface({ input: process.stdin })
    .on("line", async (line) => process.stdout.write(`${await answer(line)}\n`))
    .on("close", () => process.exit());
};
