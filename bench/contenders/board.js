// bull-board on Express with its default settings. Usage: node board.js serve SETTINGS_AS_JSON
const { createBullBoard } = require('@bull-board/api');
const { BullMQAdapter } = require('@bull-board/api/bullMQAdapter');
const { ExpressAdapter } = require('@bull-board/express');
const { Queue } = require('bullmq');
const express = require('express');
const Redis = require('ioredis');

const settings = JSON.parse(process.argv[3]);
const connection = new Redis(settings.port, '127.0.0.1').setMaxListeners(0);
const serverAdapter = new ExpressAdapter();
createBullBoard({
  queues: settings.queues.map((name) => new BullMQAdapter(new Queue(name, { connection }))),
  serverAdapter,
});
const server = express().use('/', serverAdapter.getRouter()).listen(0, '127.0.0.1', () => {
  console.log(JSON.stringify({ port: server.address().port }));
});
