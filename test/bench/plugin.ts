// npm run bench -- [PART]...: by default all of PARTS. docs/benchmarks.md describes the method.

import { symlinkSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, loadavg } from 'node:os';
import { join } from 'node:path';
import { install } from '../../scripts/control-plane/installation.js';
import { NAMESPACE_LEASE, TICKET_LABEL } from '../../shared/lease/labels.js';
import {
  cleanUp,
  enterSandbox,
  EXECUTABLE,
  leases,
  makeLease,
  makeObject,
  makePod,
  microTime,
  namespace,
  sleep,
  startCommand,
  startPlane,
  startProxy,
  succeed,
  tempDirectory,
  until,
} from '../support/index.js';
import { contendForSlots, CROWD, serveCrowd } from './plugin/crowds.js';
import { handOverGapsMs, type Locker } from './plugin/hand-over.js';
import { startLink } from './plugin/link.js';
import { overloadParts } from './plugin/overload.js';
import { faultRow, startConsul, type Tool } from './plugin/peer-faults.js';
import { armPreviews } from './plugin/previews.js';
import { mean, median, mediansMs, peakMiB, peakMiBOf, requestsInARow } from './plugin/timing.js';

const KUBECTL_GET = ['kubectl', 'get', 'leases'];
const START_RUNS = 40;
const LARGE_RUNS = 5;
const HAND_OVER_ROUNDS = 3;
const ROUND_TRIP_MS = 40;
const HEARTBEATS = 1000;
const ADOPTED = 500;
const ADOPTION_ROUNDS = 3;
const PREVIEWS = 2000;
const STALL_MS = 12_000;

const [load] = loadavg();
const plane = await startPlane({ durable: true });
const etcdctl = ['etcdctl', `--endpoints=${plane.etcdUrl}`];
// The plane's own PATH has the bundle as its plugin. This kubectl finds the binary first.
const folder = tempDirectory();
symlinkSync(EXECUTABLE, join(folder, 'kubectl-lease'));
const THROUGH_KUBECTL = ['env', `PATH=${folder}:${plane.environment().PATH}`, 'kubectl', 'lease'];

const row = (...cells: string[]) => console.log(`| ${cells.join(' | ')} |`);

function compare(work: string, ours: number, peer: number, unit: string, target?: number) {
  const figure = (value: number) => `${value.toFixed(value < 20 ? 1 : 0)} ${unit}`;
  const verdict =
    target === undefined ? '' : `${target}×, ${ours / peer <= target ? 'met' : '**missed**'}`;
  row(work, figure(ours), figure(peer), `${(ours / peer).toFixed(2)}×`, verdict);
}

function limit(work: string, ours: number, most: number, unit = '') {
  const verdict = ours <= most ? 'met' : '**missed**';
  row(work, `${ours.toFixed(0)}${unit}`, '', '', `${most}${unit}, ${verdict}`);
}

/** Enters a new namespace, and makes this many objects in it. */
async function populate(count: number, make: (index: number) => Promise<unknown>) {
  await enterSandbox({}, plane);
  let made = 0;
  const worker = async () => {
    while (made < count) await make(made++);
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}

const fill = (count: number) =>
  populate(count, (index) =>
    makeLease(`member-${index}`, {
      holderIdentity: `host-${index}`,
      leaseDurationSeconds: 3600,
      renewTime: microTime(),
    }),
  );

/** A link to the API server, and a kubeconfig that leads across it. */
async function linked(roundTripMs: number, user: 'alice' | 'admin' = 'alice') {
  const link = await startLink(plane.server, roundTripMs);
  const kubeconfig = plane.writeKubeconfig({ user, namespace: namespace(), server: link.url });
  return { ...link, kubeconfig };
}

const queued = async () => (await leases().list({ labelSelector: TICKET_LABEL })).items.length;

function ourLocker(options?): Locker {
  return { line: [EXECUTABLE, 'run', 'queue', '--'], queued, options };
}

/** Every request from each waiter's start to its exit, but for the renewals of its ticket. */
async function requestsPerHandOver(waiters: number) {
  const proxy = await startProxy();
  await handOverGapsMs(ourLocker({ kubeconfig: proxy.kubeconfig }), waiters);
  const counted = proxy.requests.filter(
    ({ method, path }) => !(method === 'PUT' && path.includes('-ticket-')),
  );
  return counted.length / waiters;
}

async function compareHandOver(work: string, options, etcdUrl: string, target?: number) {
  const keys = () =>
    succeed(
      startCommand(etcdctl[0], [etcdctl[1], 'get', '--prefix', '--keys-only', 'queue/']).exited,
    );
  const peer = {
    line: ['etcdctl', `--endpoints=${etcdUrl}`, 'lock', 'queue', '--'],
    queued: async () => (await keys()).split('queue/').length - 2,
  };
  const [ours, theirs]: number[][] = [[], []];
  for (let round = 0; round < HAND_OVER_ROUNDS; round++) {
    ours.push(...(await handOverGapsMs(ourLocker(options), 10)));
    theirs.push(...(await handOverGapsMs(peer, 10)));
  }
  compare(`${work} (peer: \`etcdctl lock\`)`, median(ours), median(theirs), 'ms', target);
}

const PARTS = {
  async start() {
    await fill(10);
    const run = ['run', 'member-lock', '--', 'true'];
    const [get, list, listVia] = mediansMs(
      [KUBECTL_GET, [EXECUTABLE, 'list'], [...THROUGH_KUBECTL, 'list']],
      START_RUNS,
    );
    compare('`list`, 10 Leases', list, get, 'ms', 1.74);
    compare('the same through `kubectl lease`', listVia, get, 'ms');
    const [getAgain, alone, via] = mediansMs(
      [KUBECTL_GET, [EXECUTABLE, ...run], [...THROUGH_KUBECTL, ...run]],
      START_RUNS,
    );
    compare('`run x -- true`', alone, getAgain, 'ms', 2);
    compare('the same through `kubectl lease`', via, getAgain, 'ms');
  },

  async 'hand-over'() {
    const { url } = await startLink(plane.etcdUrl, ROUND_TRIP_MS);
    const work = `Hand-over across a ${ROUND_TRIP_MS} ms link, 10 waiters`;
    await compareHandOver(work, await linked(ROUND_TRIP_MS), url, 1.3);
  },

  loopback: () => compareHandOver('Hand-over on loopback, 10 waiters', {}, plane.etcdUrl),

  async run() {
    const args = ['run', 'x', '-v=6', '--', 'true'];
    await succeed(startCommand(EXECUTABLE, args).exited);
    const link = await linked(ROUND_TRIP_MS);
    const inARow = await requestsInARow([EXECUTABLE, ...args], link, ROUND_TRIP_MS);
    limit('`run x -- true` on an existing lock: requests in a row', inARow, 3);
    limit('its connections', link.dials(), 1);
  },

  async doctor() {
    const server = await install(plane);
    const link = await linked(ROUND_TRIP_MS, 'admin');
    await until(async () => (await startCommand(EXECUTABLE, 'doctor').exited).code === 0);
    const inARow = await requestsInARow([EXECUTABLE, 'doctor', '-v=6'], link, ROUND_TRIP_MS);
    limit('`doctor`: requests in a row', inARow, 8);
    await server.daemon.stop();
    await plane.kubectl(['delete', 'mutatingwebhookconfigurations', '--all']);
  },

  async heartbeats() {
    await populate(HEARTBEATS, (index) => makePod(`pod-${index}`));
    const link = await linked(0);
    const crowd = startCommand(process.execPath, [CROWD, 'heartbeats', `${HEARTBEATS}`], link);
    try {
      await crowd.waitFor('up', 120_000);
      await sleep(5000);
      limit('1,000 pod heartbeats in one process: connections', link.open(), 25);
      const before = link.dials();
      await link.stall(STALL_MS);
      const since = microTime();
      const isRenewed = ({ spec }) => spec.renewTime > since;
      await until(
        async () => (await leases().list({})).items.filter(isRenewed).length === HEARTBEATS,
        { intervalMs: 1000 },
      );
      limit('new connections from a 12 s stall', link.dials() - before, 100);
      limit('its peak memory', peakMiBOf(crowd.pid), 200, ' MiB');
    } finally {
      crowd.kill('SIGKILL');
    }
  },

  async waiters() {
    const few = await serveCrowd(plane, 100);
    const many = await serveCrowd(plane, 1000);
    limit('1,000 waiters in one process: not served', 1000 - many.gapsMs.length, 0);
    limit('served out of order', many.outOfOrder, 0);
    compare('its hand-over (peer: 100 waiters)', median(many.gapsMs), median(few.gapsMs), 'ms', 2);
    compare('the mean of the same', mean(many.gapsMs), mean(few.gapsMs), 'ms', 2);
    compare('the time for each to join', many.joinMs, few.joinMs, 'ms');
    compare('its memory once all wait', many.peakMiB, few.peakMiB, 'MiB');
  },

  async slots() {
    const { mostAtOnce, requests } = await contendForSlots(plane, 150);
    limit('150 contenders for 100 slots: never in use at once', 100 - mostAtOnce, 5);
    limit('their requests', requests, 2999);
  },

  async requests() {
    const few = await requestsPerHandOver(10);
    compare(
      'Requests a hand-over, 100 waiters (peer: 10 waiters)',
      await requestsPerHandOver(100),
      few,
      'requests',
      1,
    );
  },

  async adopt() {
    const secrets = Array.from({ length: ADOPTED }, (_, index) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: `s${index}`, labels: { app: 'web' } },
    }));
    await populate(ADOPTED, (index) => makeObject(secrets[index]));
    const file = join(folder, 'secrets.json');
    writeFileSync(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items: secrets }));
    const link = await linked(ROUND_TRIP_MS);
    const timeMs = async (program: string, args: string) => {
      const startMs = performance.now();
      const stdout = await succeed(startCommand(program, args, link).exited);
      if (stdout.match(/^secret\//gm)?.length !== ADOPTED) throw new Error(`${args} missed some`);
      return performance.now() - startMs;
    };
    await succeed(startCommand(EXECUTABLE, 'create env --ttl 1h').exited);
    await succeed(startCommand('kubectl', 'api-resources', link).exited);
    const peer = await timeMs('kubectl', 'label secrets -l app=web seen=true');
    const times: Record<string, number[]> = { 'adopt -l': [], 'adopt -f': [], keep: [] };
    for (let round = 0; round < ADOPTION_ROUNDS; round++) {
      for (const [name, source] of Object.entries({
        '-l': 'secrets -l app=web',
        '-f': `-f ${file}`,
      })) {
        // Each round adopts what the one before has kept.
        times[`adopt ${name}`].push(await timeMs(EXECUTABLE, `adopt env ${source} --force`));
        times.keep.push(await timeMs(EXECUTABLE, 'keep env'));
      }
    }
    for (const [name, ours] of Object.entries(times)) {
      const work = `\`${name}\`, ${ADOPTED} objects across a ${ROUND_TRIP_MS} ms link`;
      compare(`${work} (peer: \`kubectl label -l\`)`, median(ours), peer, 'ms', 0.15);
    }
  },

  async large() {
    await fill(10_000);
    const [get, list, via] = mediansMs(
      [KUBECTL_GET, [EXECUTABLE, 'list'], [...THROUGH_KUBECTL, 'list']],
      LARGE_RUNS,
    );
    compare('`list`, 10,000 Leases', list, get, 'ms', 0.4);
    compare('the same through `kubectl lease`', via, get, 'ms');
    compare(
      'its peak memory',
      await peakMiB([EXECUTABLE, 'list']),
      await peakMiB(KUBECTL_GET),
      'MiB',
      1,
    );
  },

  async previews() {
    const server = await install(plane);
    const token = await armPreviews(plane, PREVIEWS);
    const { url } = await startLink(plane.server, ROUND_TRIP_MS);
    const kubeconfig = plane.writeKubeconfig({ user: 'bob', token, server: url });
    const timeMs = async (program: string, args: string, row: RegExp) => {
      const startMs = performance.now();
      const stdout = await succeed(startCommand(program, args, { kubeconfig }).exited);
      if (stdout.match(row)?.length !== PREVIEWS) throw new Error(`${args} missed some`);
      return performance.now() - startMs;
    };
    // Without the selector, the peer would also list what the other parts have left.
    const getLeases = `get leases -A --field-selector metadata.name=${NAMESPACE_LEASE}`;
    const [ours, peer]: number[][] = [[], []];
    for (let round = 0; round < LARGE_RUNS; round++) {
      ours.push(await timeMs(EXECUTABLE, 'reaper status -A', /^pr-\d+ .* delete +in /gm));
      peer.push(await timeMs('kubectl', getLeases, /^pr-\d+ /gm));
    }
    const work = `\`reaper status -A\`, 2,000 Namespaces across a ${ROUND_TRIP_MS} ms link`;
    compare(`${work} (peer: \`kubectl get leases -A\`)`, median(ours), median(peer), 'ms');
    await server.daemon.stop();
  },

  async namespace() {
    const server = await install(plane);
    const token = await armPreviews(plane, 0);
    const { url } = await startLink(plane.server, ROUND_TRIP_MS);
    const options = { kubeconfig: plane.writeKubeconfig({ user: 'bob', token, server: url }) };
    const timeMs = async (program: string, args: string) => {
      const startMs = performance.now();
      await succeed(startCommand(program, args, options).exited);
      return performance.now() - startMs;
    };
    const times: Record<string, number[]> = { new: [], repeated: [], peer: [] };
    for (let round = 0; round < 2 * LARGE_RUNS; round++) {
      for (const kind of ['new', 'repeated'])
        times[kind].push(await timeMs(EXECUTABLE, `create namespace/ours-${round} --ttl 1d`));
      times.peer.push(await timeMs('kubectl', `create namespace theirs-${round}`));
    }
    for (const kind of ['new', 'repeated']) {
      const line = [EXECUTABLE, 'create', 'namespace/counted', '--ttl=1d', '-v=6'];
      const inARow = await requestsInARow(line, options, ROUND_TRIP_MS);
      const work = `\`create namespace/NAME\`, ${kind}, across a ${ROUND_TRIP_MS} ms link, ${inARow} requests in a row`;
      compare(
        `${work} (peer: \`kubectl create namespace\`)`,
        median(times[kind]),
        median(times.peer),
        'ms',
      );
    }
    await server.daemon.stop();
  },

  ...overloadParts({ plane, populate, compare, limit }),

  async faults() {
    const version = await succeed(startCommand('etcdctl', 'version').exited);
    const tools: { name: string; tool: Tool }[] = [
      { name: 'kubectl lease run', tool: (name) => [EXECUTABLE, 'run', name, '--'] },
      { name: version.split('\n')[0], tool: (name) => [...etcdctl, 'lock', name, '--'] },
      ...[(await startConsul()) ?? []].flat(),
    ];
    console.log(
      '\n| Tool | Exit code for `exit 7` | Holder gets SIGKILL | Holder gets SIGSTOP |\n|---|---|---|---|',
    );
    for (const { name, tool } of tools) row(name, ...(await faultRow(tool)));
  },
};

try {
  const chosen = process.argv.slice(2);
  const unknown = chosen.find((name) => !Object.hasOwn(PARTS, name));
  if (unknown) throw new Error(`no part is named ${unknown}: try ${Object.keys(PARTS).join(', ')}`);
  const { serverVersion } = JSON.parse(await plane.kubectl(['version', '-o', 'json']));
  console.log(
    `Kubernetes ${serverVersion.gitVersion}, Node ${process.version}, ${availableParallelism()} cores (${cpus()[0].model}). Load average before the run: ${load.toFixed(1)}.\n`,
  );
  console.log('| Work | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|');
  for (const name of chosen.length > 0 ? chosen : Object.keys(PARTS)) {
    await enterSandbox({}, plane);
    await PARTS[name]().catch((error) => {
      row(name, '', '', '', '**failed**');
      console.error(error);
      process.exitCode = 1;
    });
  }
} finally {
  await cleanUp();
  await plane.stop();
}
