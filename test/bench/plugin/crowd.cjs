// Many library calls in one process: `crowd.cjs heartbeats|waiters COUNT`.

const console = require('node:console');
const { once } = require('node:events');
const { performance } = require('node:perf_hooks');
const process = require('node:process');
const { setTimeout: sleep } = require('node:timers/promises');
const { keepHeartbeat, withLock } = require('../../../dist/library.cjs');

/** Prints "up" once all have renewed, and goes on until it is killed. */
async function heartbeats(count) {
  let started = 0;
  const start = (up) =>
    keepHeartbeat({ name: `pod-${started++}`, pod: true, ttlSeconds: 30 }, ({ signal }) => {
      up();
      return once(signal, 'abort');
    });
  const worker = async () => {
    while (started < count) await new Promise(start);
  };
  await Promise.all(Array.from({ length: 4 }, worker));
  console.log('up');
}

/** Queues them behind a holder until SIGUSR2, and prints how long each hand-over took. */
function waiters(count) {
  const name = `crowd-${count}`;
  let freedMs;
  const work = async () => {
    console.log(`gap ${performance.now() - freedMs}`);
    await sleep(50);
    freedMs = performance.now();
  };
  return withLock({ name }, async () => {
    const go = once(process, 'SIGUSR2');
    for (let index = 0; index < count; index++) void withLock({ name }, work);
    await go;
    freedMs = performance.now();
  });
}

void { heartbeats, waiters }[process.argv[2]](Number(process.argv[3]));
