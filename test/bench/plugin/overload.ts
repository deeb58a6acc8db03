// The parts of the benchmark in which heartbeats meet an API server that is slow, stalls or restarts.

import { readFileSync } from 'node:fs';
import type { ControlPlane } from '../../../scripts/control-plane/control-plane.js';
import { install } from '../../../scripts/control-plane/installation.js';
import { systemClock } from '../../../shared/time/clock.js';
import { REAP_LABEL } from '../../../shared/lease/labels.js';
import {
  admin,
  leases,
  makePod,
  microTime,
  namespace,
  projectPath,
  sleep,
  startCommand,
  until,
} from '../../support/index.js';
import { Front } from '../../virtual/front.js';
import { startGate } from './gate.js';
import { peakMiBOf } from './timing.js';

const FLEET = projectPath('test/bench/plugin/fleet.cjs');
const TTL_MS = 60_000;
const INTERVAL_MS = TTL_MS / 3;
const STALL_MS = 24_000;
const MANY = Number(process.env.BENCH_PODS ?? 5000);

interface Bench {
  plane: ControlPlane;
  populate(count: number, make: (index: number) => Promise<unknown>): Promise<void>;
  compare(work: string, ours: number, peer: number, unit: string, target?: number): void;
  limit(work: string, ours: number, most: number, unit?: string): void;
}

/** Of all its threads. The kernel counts in hundredths of a second. */
function cpuMicrosOf(pid: number | undefined) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
  return (Number(fields[11]) + Number(fields[12])) * 10_000;
}

export function overloadParts({ plane, populate, compare, limit }: Bench) {
  /** In a new namespace. The pods consent only at the end, so that none goes for want of a Lease. */
  async function startFleet(count: number, admit?: (pass: () => void) => void) {
    await populate(count, (index) => makePod(`pod-${index}`));
    const pods = admin().pods(namespace());
    const gate = admit && (await startGate(plane, admit));
    const kubeconfig =
      gate?.kubeconfig ?? plane.writeKubeconfig({ user: 'alice', namespace: namespace() });
    const child = startCommand(process.execPath, [FLEET, String(count)], { kubeconfig });
    await child.waitFor('up', 600_000);
    const consent = (value: string | null) =>
      admin()
        .namespaces()
        .patch(pods.namespace!, { metadata: { labels: { [REAP_LABEL]: value } } });
    await consent('true');
    /** Returns how many pods or heartbeats were lost. */
    const end = async () => {
      const ended = child.stdout.match(/^lost$/gm)?.length ?? 0;
      await consent(null);
      child.kill('SIGKILL');
      return Math.max(ended, count - (await pods.list({})).items.length);
    };
    const countOver = async (ms: number) => {
      const before = { ...gate!.counts };
      await sleep(ms);
      const { requests, renewals } = gate!.counts;
      return { requests: requests - before.requests, renewals: renewals - before.renewals };
    };
    /** A window of one interval has one renewal of each. */
    const cpuMicrosPerRenewal = async () => {
      const before = cpuMicrosOf(child.pid);
      await sleep(INTERVAL_MS);
      return (cpuMicrosOf(child.pid) - before) / count;
    };
    return { pid: child.pid, end, countOver, cpuMicrosPerRenewal };
  }

  async function withReaper(run: () => Promise<void>) {
    const server = await install(plane);
    try {
      await run();
    } finally {
      await server.daemon.stop();
      await plane.kubectl(['delete', 'mutatingwebhookconfigurations', '--all']);
    }
  }

  async function slow() {
    let isSlow = false;
    const fleets = [];
    for (const seconds of [3, 8, 11]) {
      const admit = (pass: () => void) => void setTimeout(pass, isSlow ? seconds * 1000 : 0);
      fleets.push({ seconds, ...(await startFleet(10, admit)) });
    }
    await sleep(1000);
    isSlow = true;
    const counts = await Promise.all(fleets.map(({ countOver }) => countOver(2 * TTL_MS)));
    for (const [index, { seconds, end }] of fleets.entries()) {
      const { requests, renewals } = counts[index];
      const work = `Requests, when each takes ${seconds} s (peer: renewals stored)`;
      compare(work, requests, renewals, 'requests', 2);
      await end();
    }
  }

  async function stalledFront() {
    const count = 30;
    const front = new Front(systemClock);
    const fleet = await startFleet(count, (pass) => front.enter(pass));
    front.perSecond = (3 * count * 1000) / INTERVAL_MS;
    await sleep(INTERVAL_MS / 2);
    const usual = await fleet.countOver(INTERVAL_MS);
    front.stall(STALL_MS);
    await sleep(STALL_MS + TTL_MS - INTERVAL_MS);
    const after = await fleet.countOver(INTERVAL_MS);
    const work = 'Requests in the last third of the ttl after a 24 s stall (peer: before it)';
    compare(work, after.requests, usual.requests, 'requests', 1.1);
    compare('renewals stored meanwhile', after.renewals, usual.renewals, 'renewals');
    await sleep(INTERVAL_MS);
    limit('pods lost', await fleet.end(), 0);
  }

  async function restart() {
    const fleet = await startFleet(MANY);
    await plane.restartApiServer();
    const since = microTime();
    const startMs = performance.now();
    const isRenewed = ({ spec }) => spec.renewTime > since;
    const haveAllRenewed = async () => (await leases().list({})).items.every(isRenewed);
    await until(haveAllRenewed, { intervalMs: 5000, timeoutMs: 3 * TTL_MS });
    const title = `${MANY} pod heartbeats through a restart of the API server`;
    limit(`${title}: all renewed in`, (performance.now() - startMs) / 1000, TTL_MS / 1000, ' s');
    console.log(`| its peak memory | ${peakMiBOf(fleet.pid).toFixed(0)} MiB | | | |`);
    // The new leader gives every pod one more ttl.
    await sleep(startMs + TTL_MS + 10_000 - performance.now());
    limit('pods lost', await fleet.end(), 0);
  }

  async function cpu() {
    const micros = [];
    for (const count of [MANY / 10, MANY]) {
      const fleet = await startFleet(count);
      await sleep(INTERVAL_MS);
      micros.push(await fleet.cpuMicrosPerRenewal());
      await fleet.end();
    }
    const work = `CPU for each renewal, ${MANY} pod heartbeats (peer: ${MANY / 10})`;
    compare(work, micros[1], micros[0], 'µs', 1.5);
  }

  return {
    'slow-server': slow,
    'stalled-front': () => withReaper(stalledFront),
    'fleet-cpu': cpu,
    'fleet-restart': () => withReaper(restart),
  };
}
