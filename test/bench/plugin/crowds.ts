import { TICKET_LABEL } from '../../../shared/lease/labels.js';
import { reasonOf } from '../../../shared/lease/state.js';
import { arrivalOf } from '../../../shared/lock/rules/tickets.js';
import {
  enterSandbox,
  leases,
  projectPath,
  sleep,
  startCommand,
  startProxy,
  succeed,
  until,
} from '../../support/index.js';
import { peakMiBOf } from './timing.js';

export const CROWD = projectPath('test/bench/plugin/crowd.cjs');

/** Lets every waiter finish joining, and renew its ticket once. */
const SETTLE_MS = 6000;
const PATIENCE_MS = 240_000;

/** Starts this many waiters at once in one process, behind a holder, and lets that go. */
export async function serveCrowd(plane, count: number) {
  await enterSandbox({ user: 'alice' }, plane);
  const tickets = { labelSelector: TICKET_LABEL };
  const startMs = performance.now();
  const crowd = startCommand(process.execPath, [CROWD, 'waiters', String(count)]);
  const hasQueued = async () => !crowd.running || (await leases().count(tickets)) === count;
  await until(hasQueued, { intervalMs: 200, timeoutMs: PATIENCE_MS });
  const joinMs = (performance.now() - startMs) / count;
  await sleep(SETTLE_MS);
  if (!crowd.running) throw new Error(crowd.stderr);
  const arrivals = (await leases().list(tickets)).items
    .toSorted((a, b) => Number(arrivalOf(a) - arrivalOf(b)))
    .map(reasonOf);
  const peakMiB = peakMiBOf(crowd.pid);
  crowd.kill('SIGUSR2');
  const timer = setTimeout(() => crowd.kill('SIGKILL'), PATIENCE_MS);
  const { stdout, stderr } = await crowd.exited;
  clearTimeout(timer);
  process.stderr.write(stderr);
  const served = [...stdout.matchAll(/waiter (\d+) gap (\S+)/g)];
  const outOfOrder = served.filter(([, index], place) => index !== arrivals[place]).length;
  return { gapsMs: served.map(([, , ms]) => Number(ms)), outOfOrder, joinMs, peakMiB };
}

/** Once straight to the API server, and once through a proxy that counts, and slows them. */
export async function contendForSlots(plane, count: number) {
  const contend = (options?) =>
    succeed(startCommand(process.execPath, [CROWD, 'contenders', `${count}`], options).exited);
  const mostAtOnce = Number(await contend());
  await enterSandbox({}, plane);
  const proxy = await startProxy();
  await contend(proxy);
  return { mostAtOnce, requests: proxy.requests.length };
}
