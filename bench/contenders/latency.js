// Stands between a client and Redis, and holds each request back. Usage: as the other contenders.
const net = require('net');

const { port, delay } = JSON.parse(process.argv[3]);
const server = net.createServer({ noDelay: true }, (client) => {
  const redis = net.connect({ host: '127.0.0.1', port, noDelay: true });
  // Timers of one length fire in order, so the bytes keep theirs.
  client.on('data', (chunk) => setTimeout(() => redis.write(chunk), delay));
  redis.pipe(client);
  for (const [one, other] of [[client, redis], [redis, client]]) {
    one.on('error', () => {});
    one.on('close', () => other.destroy());
  }
});
server.listen(0, '127.0.0.1', () => console.log(JSON.stringify({ port: server.address().port })));
