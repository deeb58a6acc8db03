// Many library calls in one process: `crowd.cjs heartbeats|waiters|contenders COUNT`.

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

/** Queues them behind a holder until SIGUSR2, and prints each one's number, and how long its hand-over took. */
async function waiters(count) {
  const name = `crowd-${count}`;
  let freedMs;
  const work = async (index) => {
    console.log(`waiter ${index} gap ${performance.now() - freedMs}`);
    await sleep(50);
    freedMs = performance.now();
  };
  const go = once(process, 'SIGUSR2');
  await new Promise((held) =>
    withLock({ name, ttlSeconds: 600 }, async () => {
      held();
      await go;
      freedMs = performance.now();
    }),
  );
  for (let index = 0; index < count; index++)
    void withLock({ name, reason: `${index}` }, () => work(index));
}

/** All start at once, and work for 3 s in one of 100 slots. Prints how many worked at once. */
async function contenders(count) {
  let working = 0;
  let most = 0;
  const work = async () => {
    most = Math.max(most, ++working);
    await sleep(3000);
    working--;
  };
  await Promise.all(
    Array.from({ length: count }, () => withLock({ name: 'pool', slots: 100 }, work)),
  );
  console.log(most);
}

void { heartbeats, waiters, contenders }[process.argv[2]](Number(process.argv[3]));
