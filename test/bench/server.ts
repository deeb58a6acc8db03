// Measures the built server on a real control plane, and prints the table that
// docs/benchmarks.md holds. That page describes the method. `-- pods`, `-- turns`,
// `-- namespaces` or `-- policies` runs one part.

import { readFileSync, writeFileSync } from 'node:fs';
import { cpus, loadavg, totalmem } from 'node:os';
import { join } from 'node:path';
import { ControlPlane } from '../../scripts/control-plane/control-plane.js';
import { install, startServer, type Replica } from '../../scripts/control-plane/installation.js';
import { scratchDirectory } from '../../scripts/control-plane/lifeline.js';
import { until } from '../../scripts/control-plane/until.js';
import { forNamespace } from '../../shared/subjects/namespace/rules/mark.js';
import { withAnnotation } from '../../shared/kube/objects.js';
import {
  ARMED_LABEL,
  CLIENTS_ANNOTATION,
  LEADER_LEASE,
  NAMESPACE_LEASE,
  POD_BACKED_LABEL,
  REAP_LABEL,
} from '../../shared/lease/labels.js';
import { blankLease, type Lease } from '../../shared/lease/lease.js';
import { renewed, taken } from '../../shared/lease/transitions.js';
import { PRODUCT } from '../../shared/product.js';
import type { Client } from '../../shared/store/client.js';
import { systemClock } from '../../shared/time/clock.js';
import { logsOf, metric, untilLogged } from '../integration/server/replicas.js';
import { sleep } from '../support/index.js';
import { runParts } from './parts.js';
import { timeRenewals } from './policies.js';

const [SMALL, LARGE] = [1000, 10_000];
const RENEWALS_PER_SECOND = 300;
const [DEATHS, DEATHS_PER_SECOND, DYING_TTL_SECONDS] = [300, 10, 3];
/** For a Lease that waits while the fleet is built. */
const PARKED_TTL_SECONDS = 3600;
const [WARM_UP_SECONDS, WINDOW_SECONDS] = [10, 30];
const [FLEET, PLAIN] = ['fleet', 'plain'];
const MiB = 2 ** 20;
const [CROWD, BYSTANDERS, MAX_DELAY_MS] = [600, 10, 2000];
const [NAMESPACE_COUNTS, NAMESPACE_TTL_SECONDS] = [[200, 2000], 60];

const WARNED_TTL_SECONDS = 600;

const fixed = (value: number, digits = 0) => value.toFixed(digits);
const verdict = (met: boolean) => (met ? 'met' : '**missed**');
const printRows = (rows: string[][]) =>
  console.log(rows.map((row) => `| ${row.join(' | ')} |`).join('\n'));

const progress = (text: string) => console.error(`[${Math.round(process.uptime())}s] ${text}`);
const range = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => from + i);

function percentile(samples: number[], percent: number) {
  return samples.toSorted((a, b) => a - b)[Math.ceil((samples.length * percent) / 100) - 1];
}

async function inParallel<T>(items: T[], action: (item: T) => Promise<unknown>) {
  const queue = items.values();
  await Promise.all(
    range(0, 16).map(async () => {
      for (const item of queue) await action(item);
    }),
  );
}

/** Starts each action on schedule, however slowly the earlier ones finish. */
async function paced(count: number, perSecond: number, action: (i: number) => Promise<unknown>) {
  const startMs = performance.now();
  const inFlight = new Set<Promise<unknown>>();
  for (let i = 0; i < count; i++) {
    const waitMs = startMs + (i * 1000) / perSecond - performance.now();
    if (waitMs > 0) await sleep(waitMs);
    // A machine that cannot keep up shows as a lower rate, and not as thousands of connections.
    if (inFlight.size >= 64) await Promise.race(inFlight);
    const pending = action(i).then(() => inFlight.delete(pending));
    inFlight.add(pending);
  }
  await Promise.all(inFlight);
  return count / ((performance.now() - startMs) / 1000);
}

/** Linux keeps the peak. Elsewhere this is the current figure. */
async function peakRssMiB(server: Replica) {
  if (process.platform !== 'linux') return (await metric(server, 'process_resident')) / MiB;
  const status = readFileSync(`/proc/${server.daemon.pid}/status`, 'utf8');
  return Number(/VmHWM:\s*(\d+)/.exec(status)![1]) / 1024;
}

const scratch = scratchDirectory('bench');
const [policyFile, auditFile] = ['policy.json', 'audit.log'].map((name) =>
  join(scratch.path, name),
);
const rules = [{ level: 'Metadata', users: [`system:serviceaccount:${PRODUCT}:${PRODUCT}`] }];
const omitStages = ['ResponseStarted', 'ResponseComplete'];
writeFileSync(
  policyFile,
  JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', omitStages, rules }),
);

/** The server's requests, as the API server logged their arrival. */
function requestsBetween(fromMs: number, toMs = Infinity) {
  return readFileSync(auditFile, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
    .map(({ verb, objectRef, requestReceivedTimestamp }) => ({
      verb: verb as string,
      name: objectRef?.name as string | undefined,
      namespace: objectRef?.namespace as string | undefined,
      atMs: Date.parse(requestReceivedTimestamp),
    }))
    .filter(({ atMs }) => atMs >= fromMs && atMs <= toMs);
}

let plane: ControlPlane;
let client: Client;
let fleet: Lease[];

/** Gives one part a new control plane, with a server that leads. */
const onPlane = (part: (server: Replica) => Promise<void>, flags?: string[]) => async () => {
  const load = loadavg()[0];
  progress('starting a control plane');
  writeFileSync(auditFile, '');
  plane = await ControlPlane.start({
    durable: true,
    apiServerFlags: [`--audit-policy-file=${policyFile}`, `--audit-log-path=${auditFile}`],
  });
  [client, fleet] = [plane.client, []];
  try {
    const server = await install(plane, { flags });
    await until(() => client.leases(PRODUCT).find(LEADER_LEASE));
    await part(server);
    const { gitVersion } = await client.json<{ gitVersion: string }>({
      method: 'GET',
      path: '/version',
    });
    console.log(
      `\n${cpus().length} cores (${cpus()[0].model}), ${fixed(totalmem() / 2 ** 30)} GiB, Node ${process.versions.node}, Kubernetes ${gitVersion}. Load average before the run: ${fixed(load, 1)}.\n`,
    );
  } finally {
    await plane.stop();
  }
};

async function makeNamespace(name: string) {
  await client.namespaces().save({ metadata: { name } });
  await until(() => plane.kubectl(['get', 'serviceaccount', 'default', '-n', name]));
}

function makePod(i: number, namespace = FLEET) {
  const metadata = { name: `pod-${i}`, labels: { [REAP_LABEL]: 'true' } };
  const spec = { containers: [{ name: 'main', image: 'busybox' }] };
  return client.wholePods(namespace).save({ metadata, spec });
}

/** As a running heartbeat writes it. */
const listed = (lease: Lease) => withAnnotation(lease, CLIENTS_ANNOTATION, '{"0123456789ab":null}');

function makeLease(namespace: string, i: number, isListed = true) {
  const lease = renewed(
    blankLease(namespace, `pod-${i}`),
    systemClock.wallMs(),
    PARKED_TTL_SECONDS,
  );
  return client.leases(namespace).save(isListed ? listed(lease) : lease);
}

async function renew(i: number, ttlSeconds: number) {
  const leases = client.leases(fleet[i].metadata.namespace);
  fleet[i] = await leases.save(renewed(fleet[i], systemClock.wallMs(), ttlSeconds));
}

let turn = 0;
/** Renews the first `size` Leases in turn, by default each at a third of its ttl. */
function renewFleet(size: number, seconds: number, timesMs?: number[], ttl?: number) {
  const ttlSeconds = ttl ?? Math.ceil((3 * size) / RENEWALS_PER_SECOND);
  return paced(seconds * RENEWALS_PER_SECOND, RENEWALS_PER_SECOND, async () => {
    const startMs = performance.now();
    await renew(turn++ % size, ttlSeconds);
    timesMs?.push(Math.round(performance.now() - startMs));
  });
}

async function measureAdmission() {
  const times: Record<string, number[]> = { [FLEET]: [], [PLAIN]: [] };
  for (const i of range(0, SMALL)) {
    for (const namespace of i % 2 ? [FLEET, PLAIN] : [PLAIN, FLEET]) {
      const startMs = performance.now();
      const lease = await makeLease(namespace, i);
      if (i >= SMALL / 2) times[namespace].push(performance.now() - startMs);
      if (Boolean(lease.metadata.ownerReferences) !== (namespace === FLEET)) {
        throw new Error(`${namespace}/pod-${i} is stamped wrongly`);
      }
      if (namespace === FLEET) fleet[i] = lease;
    }
  }
  return { stampedMs: percentile(times[FLEET], 50), plainMs: percentile(times[PLAIN], 50) };
}

async function measureHealthy(server: Replica, size: number, ttl?: number) {
  await renewFleet(size, WARM_UP_SECONDS, undefined, ttl);
  const read = () =>
    Promise.all([metric(server, 'process_cpu'), metric(server, 'admissions_total')]);
  const [before, startMs] = [await read(), Date.now()];
  const rate = await renewFleet(size, WINDOW_SECONDS, undefined, ttl);
  const after = await read();
  const requests = requestsBetween(startMs);
  return {
    rate,
    cpuMicros: ((after[0] - before[0]) * 1e6) / (WINDOW_SECONDS * RENEWALS_PER_SECOND),
    admissions: after[1] - before[1],
    requests: requests.length,
    perPod: requests.filter(({ name }) => name?.startsWith('pod-')).length,
    perNamespace: requests.filter(({ name, namespace = name }) => namespace?.startsWith('pr-'))
      .length,
    rssMiB: await peakRssMiB(server),
  };
}

async function measureLag(server: Replica) {
  const expiries = new Map<string | undefined, number>();
  const renewalsMs: number[] = [];
  const startMs = Date.now();
  const [rate] = await Promise.all([
    renewFleet(LARGE, DEATHS / DEATHS_PER_SECOND + DYING_TTL_SECONDS + 1, renewalsMs),
    paced(DEATHS, DEATHS_PER_SECOND, (i) => {
      expiries.set(`pod-${LARGE + i}`, Date.now() + DYING_TTL_SECONDS * 1000);
      return renew(LARGE + i, DYING_TTL_SECONDS);
    }),
  ]);
  const deletes = () => requestsBetween(0).filter(({ verb }) => verb === 'delete');
  await until(() => deletes().length >= DEATHS, { intervalMs: 500 });
  if (deletes().some(({ name, atMs }) => atMs < startMs || !expiries.has(name))) {
    throw new Error('a healthy pod was reaped');
  }
  const lagsMs = deletes().map(({ name, atMs }) => atMs - expiries.get(name)!);
  const ownMs = logsOf(server, 'reaped a pod').map(({ lagMs }) => lagMs as number);
  const spread = (ms: number[]) => `p50 ${percentile(ms, 50)} ms, p99 ${percentile(ms, 99)} ms`;
  return {
    rate,
    ratio: percentile(lagsMs, 99) / percentile(renewalsMs, 99),
    whole: spread(lagsMs),
    own: spread(ownMs),
    renewal: spread(renewalsMs),
  };
}

async function measureTakeover(server: Replica) {
  const next = await startServer(plane);
  const startMs = performance.now();
  server.daemon.signal('SIGTERM');
  await until(() => next.daemon.log().includes('became the leader'));
  // Pods are listed sooner than Leases, so the load is left to run on for the memory figure.
  const renewing = renewFleet(LARGE, WARM_UP_SECONDS);
  await until(async () => (await metric(next, 'pods_watched')) === LARGE, { intervalMs: 200 });
  const seconds = (performance.now() - startMs) / 1000;
  await renewing;
  return { seconds, rssMiB: await peakRssMiB(next) };
}

async function manyPods(server: Replica) {
  const idleMiB = await peakRssMiB(server);
  await makeNamespace(FLEET);
  await client
    .namespaces()
    .save({ metadata: { name: PLAIN, labels: { [POD_BACKED_LABEL]: 'false' } } });
  await inParallel(range(0, SMALL), (i) => makePod(i));
  progress('creating Leases, with the webhook and without');
  const { stampedMs, plainMs } = await measureAdmission();
  progress(`renewing ${SMALL} Leases`);
  const small = await measureHealthy(server, SMALL);
  progress(`growing to ${LARGE} pods`);
  await inParallel(range(0, SMALL), (i) => renew(i, PARKED_TTL_SECONDS));
  await inParallel(range(SMALL, LARGE + DEATHS), async (i) => {
    await makePod(i);
    fleet[i] = await makeLease(FLEET, i);
  });
  await until(async () => (await metric(server, 'pods_watched')) === LARGE + DEATHS);
  progress(`renewing ${LARGE} Leases`);
  const large = await measureHealthy(server, LARGE);
  progress(`letting ${DEATHS} clients die`);
  const lag = await measureLag(server);
  const peakMiB = await peakRssMiB(server);
  const brakes = await metric(server, 'brake_engagements_total');
  progress('handing over to a new leader');
  const takeover = await measureTakeover(server);

  const cpuRatio = large.cpuMicros / small.cpuMicros;
  const rates = [small.rate, large.rate, lag.rate];
  const table = [
    ['Measure', 'Result', 'Target', 'Verdict'],
    ['---', '---', '---', '---'],
    [
      'Expiry to delete request, 10,000 pods',
      `${lag.whole} (${fixed(lag.ratio, 2)}×)`,
      "p99 ≤ 2× a plain renewal's",
      verdict(lag.ratio <= 2),
    ],
    ['Of that, from the deadline that the server saw', lag.own, 'none', ''],
    ['One plain renewal by the load, meanwhile', lag.renewal, 'none', ''],
    ['Times that the brake engaged', `${brakes}`, '0', verdict(brakes === 0)],
    ['Peak RSS, 10,000 pods', `${fixed(peakMiB)} MiB`, '≤ 150 MiB', verdict(peakMiB <= 150)],
    [
      'Peak RSS of a new leader that lists them',
      `${fixed(takeover.rssMiB)} MiB`,
      '≤ 150 MiB',
      verdict(takeover.rssMiB <= 150),
    ],
    [
      'Peak RSS at 0, 1,000 and 10,000 pods',
      `${[idleMiB, small.rssMiB, large.rssMiB].map((mib) => fixed(mib)).join(', ')} MiB`,
      'growth over idle ≤ 10×',
      verdict(large.rssMiB - idleMiB <= 10 * (small.rssMiB - idleMiB)),
    ],
    [
      'CPU per renewal at 1,000 and 10,000 pods',
      `${fixed(small.cpuMicros)} µs, ${fixed(large.cpuMicros)} µs (${fixed(cpuRatio, 2)}×)`,
      'flat: ≤ 1.25×',
      verdict(cpuRatio <= 1.25),
    ],
    [
      `Requests about a pod in ${WINDOW_SECONDS} s, all healthy`,
      `${large.perPod} of ${large.requests}`,
      '0',
      verdict(small.perPod + large.perPod === 0),
    ],
    [
      'Creating a Lease, stamped and with no webhook, p50',
      `${fixed(stampedMs, 2)} ms, ${fixed(plainMs, 2)} ms (${fixed(stampedMs / plainMs, 2)}×)`,
      '≤ 3×',
      verdict(stampedMs <= 3 * plainMs),
    ],
    [
      'Renewals that reached the webhook',
      `${small.admissions + large.admissions}`,
      '0',
      verdict(small.admissions + large.admissions === 0),
    ],
    [
      'Renewals a second that the load achieved',
      rates.map((rate) => fixed(rate)).join(', '),
      `${RENEWALS_PER_SECOND}`,
      verdict(Math.min(...rates) >= 0.98 * RENEWALS_PER_SECOND),
    ],
    ['SIGTERM to a new leader watching 10,000 pods', `${fixed(takeover.seconds, 1)} s`, 'none', ''],
  ];
  printRows(table);
}

/** One namespace's timers expire together, and another's one by one: alone, and then meanwhile. */
async function turns(server: Replica) {
  const [crowd, alone, beside] = [
    range(0, CROWD),
    range(CROWD, CROWD + BYSTANDERS),
    range(CROWD + BYSTANDERS, CROWD + 2 * BYSTANDERS),
  ];
  await Promise.all([FLEET, PLAIN].map(makeNamespace));
  await inParallel([...crowd, ...alone, ...beside], async (i) => {
    const namespace = i < CROWD ? FLEET : PLAIN;
    await makePod(i, namespace);
    fleet[i] = await makeLease(namespace, i, false);
  });
  await until(async () => (await metric(server, 'pods_watched')) === fleet.length);
  const deletes = () => requestsBetween(0).filter(({ verb }) => verb === 'delete');
  async function lagsOf(indices: number[]) {
    const expiries = new Map<string | undefined, number>();
    await paced(indices.length, 0.9, (turn) => {
      expiries.set(`pod-${indices[turn]}`, Date.now() + DYING_TTL_SECONDS * 1000);
      return renew(indices[turn], DYING_TTL_SECONDS);
    });
    const theirs = () => deletes().filter(({ name }) => expiries.has(name));
    await until(() => theirs().length === indices.length, { intervalMs: 500, timeoutMs: 60_000 });
    return theirs().map(({ name, atMs }) => atMs - expiries.get(name)!);
  }
  const aloneMs = await lagsOf(alone);
  progress(`letting ${CROWD} timers expire`);
  await inParallel(crowd, (i) => renew(i, DYING_TTL_SECONDS));
  const besideMs = await lagsOf(beside);
  if (deletes().length >= fleet.length) throw new Error('the crowd had gone too soon to compete');
  const spread = (ms: number[]) => `p50 ${percentile(ms, 50)} ms, max ${Math.max(...ms)} ms`;
  printRows([
    ['Expiry to delete request, in a quiet cluster', spread(aloneMs), 'none', ''],
    [
      `The same, while ${CROWD} of another namespace's are due`,
      spread(besideMs),
      `max ≤ ${MAX_DELAY_MS} ms`,
      verdict(Math.max(...besideMs) <= MAX_DELAY_MS),
    ],
  ]);
}

/** Each gets its one ReapSoon. The ttl leaves time to write every Event, at 20 a second. */
async function measureWarnings(server: Replica) {
  const startMs = Date.now();
  await inParallel(range(0, fleet.length), (i) => renew(i, WARNED_TTL_SECONDS));
  const theirs = () =>
    requestsBetween(startMs).filter(({ name, namespace = name }) => namespace?.startsWith('pr-'));
  const timeoutMs = WARNED_TTL_SECONDS * 1000;
  await until(() => theirs().length >= fleet.length, { intervalMs: 2000, timeoutMs });
  const gauges = (await metric(server, 'ttl_seconds')) / WARNED_TTL_SECONDS;
  const requests = theirs().length;
  const { items } = await client.events(undefined).list({ fieldSelector: 'reason=ReapSoon' });
  const warned = new Set(items.map(({ metadata }) => metadata.namespace)).size;
  return { requests, warned, gauges, rssMiB: await peakRssMiB(server) };
}

async function manyNamespaces(server: Replica) {
  const results = [];
  for (const count of NAMESPACE_COUNTS) {
    progress(`arming ${count} Namespaces`);
    await inParallel(range(0, fleet.length), (i) => renew(i, PARKED_TTL_SECONDS));
    await inParallel(range(fleet.length, count), async (i) => {
      const name = `pr-${i}`;
      const uid = (await client.namespaces().save({ metadata: { name } })).metadata.uid!;
      const spec = { holder: NAMESPACE_LEASE, ttlSeconds: PARKED_TTL_SECONDS };
      const lease = taken(blankLease(name, NAMESPACE_LEASE), spec, systemClock.wallMs());
      fleet[i] = await client.leases(name).save(listed(forNamespace(lease, uid)));
      await client.namespaces().patch(name, { metadata: { labels: { [ARMED_LABEL]: uid } } });
    });
    results.push(await measureHealthy(server, count, NAMESPACE_TTL_SECONDS));
  }
  // It has no right to delete this one, but its attempt shows that it had them in its care.
  await renew(0, 1);
  await untilLogged(server, 'a request to remove a namespace was refused, and will be tried again');
  // This comes last, since so much silence engages the brake.
  progress('leaving them silent until each has had its warning');
  const warnings = await measureWarnings(server);
  const [few, many] = results;
  const ratio = many.cpuMicros / few.cpuMicros;
  printRows([
    [
      `Requests about a Namespace in ${WINDOW_SECONDS} s, ${fleet.length} healthy`,
      `${many.perNamespace} of ${many.requests}`,
      '0',
      verdict(few.perNamespace + many.perNamespace === 0),
    ],
    [
      `CPU per renewal at ${NAMESPACE_COUNTS.join(' and ')} Namespaces`,
      `${fixed(few.cpuMicros)} µs, ${fixed(many.cpuMicros)} µs (${fixed(ratio, 2)}×)`,
      'flat: ≤ 1.25×',
      verdict(ratio <= 1.25),
    ],
    [
      // The leader's own work is spread over the renewals, so the ratio needs equal rates.
      'Renewals a second that the load achieved',
      `${fixed(few.rate)}, ${fixed(many.rate)}`,
      `${RENEWALS_PER_SECOND}`,
      verdict(Math.min(few.rate, many.rate) >= 0.98 * RENEWALS_PER_SECOND),
    ],
    [
      'Requests about them in a silence that is a fifth short of the ttl',
      `${warnings.requests}, for ${warnings.warned} ReapSoon; ${warnings.gauges} gauges`,
      'one each',
      verdict(warnings.requests === fleet.length && warnings.warned === fleet.length),
    ],
    [
      `Peak RSS, ${fleet.length} Namespaces`,
      `${fixed(warnings.rssMiB)} MiB`,
      '≤ 128 MiB',
      verdict(warnings.rssMiB <= 128),
    ],
  ]);
}

async function policies() {
  const { withMs, withoutMs } = await timeRenewals(plane);
  const ratio = percentile(withMs, 50) / percentile(withoutMs, 50);
  printRows([
    [
      `Another program's renewal with and without the policies, p50 of ${withMs.length}`,
      `${fixed(percentile(withMs, 50), 2)}, ${fixed(percentile(withoutMs, 50), 2)} ms (${fixed(ratio, 2)}×)`,
      '≤ 1.10×',
      verdict(ratio <= 1.1),
    ],
  ]);
}

try {
  await runParts({
    pods: onPlane(manyPods),
    turns: onPlane(turns),
    namespaces: onPlane(manyNamespaces, [`--min-warning-ttl=${WARNED_TTL_SECONDS}s`]),
    policies: onPlane(policies),
  });
} finally {
  scratch.remove();
}
