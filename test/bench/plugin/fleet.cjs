// Pod heartbeats with the default ttl in one process: `fleet.cjs COUNT`. It prints "up" once all
// have begun, and "lost" for each that ends.

const console = require('node:console');
const process = require('node:process');
const { setInterval } = require('node:timers');
const { startHeartbeat } = require('../../../dist/library.cjs');

const count = Number(process.argv[2]);
let started = 0;

async function worker() {
  while (started < count) {
    const { signal } = await startHeartbeat({ name: `pod-${started++}`, pod: true });
    signal.addEventListener('abort', () => console.log('lost'));
  }
}

setInterval(() => undefined, 60_000);
void Promise.all(Array.from({ length: 16 }, worker)).then(() => console.log('up'));
