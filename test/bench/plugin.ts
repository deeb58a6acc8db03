// npm run bench -- [start] [hand-over] [requests] [large] [faults]: by default all of them.

import { symlinkSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { TICKET_LABEL } from '../../shared/lease/labels.js';
import {
  cleanUp,
  enterSandbox,
  leases,
  makeLease,
  microTime,
  projectPath,
  startCommand,
  startPlane,
  startProxy,
  succeed,
  tempDirectory,
} from '../support/index.js';
import { handOverGapsMs, type Locker } from './plugin/hand-over.js';
import { faultRow, startConsul, type Tool } from './plugin/peer-faults.js';
import { median, mediansMs, peakMiB } from './plugin/timing.js';

const BINARY = projectPath('dist/bin/kubectl-lease');
const KUBECTL_GET = ['kubectl', 'get', 'leases'];
const START_RUNS = 60;
const LARGE_RUNS = 7;
const HAND_OVER_ROUNDS = 5;

const plane = await startPlane({ durable: true });
const etcdctl = ['etcdctl', `--endpoints=${plane.etcdUrl}`];
// The plane's own PATH has the bundle as its plugin. This kubectl finds the binary first.
const folder = tempDirectory();
symlinkSync(BINARY, join(folder, 'kubectl-lease'));
const THROUGH_KUBECTL = ['env', `PATH=${folder}:${plane.environment().PATH}`, 'kubectl', 'lease'];

const row = (...cells: string[]) => console.log(`| ${cells.join(' | ')} |`);

function compare(work: string, ours: number, peer: number, unit: string, target?: number) {
  const figure = (value: number) => `${value.toFixed(value < 20 ? 1 : 0)} ${unit}`;
  const verdict =
    target === undefined ? '' : `${target}×, ${ours / peer <= target ? 'met' : '**missed**'}`;
  row(work, figure(ours), figure(peer), `${(ours / peer).toFixed(2)}×`, verdict);
}

async function fill(count: number) {
  await enterSandbox({}, plane);
  let made = 0;
  const worker = async () => {
    while (made < count) {
      await makeLease(`member-${made++}`, {
        holderIdentity: `host-${made}`,
        leaseDurationSeconds: 3600,
        renewTime: microTime(),
      });
    }
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}

function ourLocker(options?): Locker {
  const queued = async () => (await leases().list({ labelSelector: TICKET_LABEL })).items.length;
  return { line: [BINARY, 'run', 'queue', '--'], queued, options };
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

const PARTS = {
  async start() {
    await fill(10);
    const run = ['run', 'member-lock', '--', 'true'];
    const [get, list, listVia] = mediansMs(
      [KUBECTL_GET, [BINARY, 'list'], [...THROUGH_KUBECTL, 'list']],
      START_RUNS,
    );
    compare('`list`, 10 Leases', list, get, 'ms', 1.5);
    compare('the same through `kubectl lease`', listVia, get, 'ms');
    const [getAgain, alone, via] = mediansMs(
      [KUBECTL_GET, [BINARY, ...run], [...THROUGH_KUBECTL, ...run]],
      START_RUNS,
    );
    compare('`run x -- true`', alone, getAgain, 'ms', 2);
    compare('the same through `kubectl lease`', via, getAgain, 'ms');
  },

  async 'hand-over'() {
    const keys = () =>
      succeed(
        startCommand(etcdctl[0], [etcdctl[1], 'get', '--prefix', '--keys-only', 'queue/']).exited,
      );
    const peer = {
      line: [...etcdctl, 'lock', 'queue', '--'],
      queued: async () => (await keys()).split('queue/').length - 2,
    };
    const [ours, theirs]: number[][] = [[], []];
    for (let round = 0; round < HAND_OVER_ROUNDS; round++) {
      ours.push(...(await handOverGapsMs(ourLocker(), 10)));
      theirs.push(...(await handOverGapsMs(peer, 10)));
    }
    compare('Hand-over, 10 waiters (peer: `etcdctl lock`)', median(ours), median(theirs), 'ms', 3);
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

  async large() {
    await fill(10_000);
    const [get, list, via] = mediansMs(
      [KUBECTL_GET, [BINARY, 'list'], [...THROUGH_KUBECTL, 'list']],
      LARGE_RUNS,
    );
    compare('`list`, 10,000 Leases', list, get, 'ms', 0.4);
    compare('the same through `kubectl lease`', via, get, 'ms');
    compare(
      'its peak memory',
      await peakMiB([BINARY, 'list']),
      await peakMiB(KUBECTL_GET),
      'MiB',
      1,
    );
  },

  async faults() {
    const version = await succeed(startCommand('etcdctl', 'version').exited);
    const tools: { name: string; tool: Tool }[] = [
      { name: 'kubectl lease run', tool: (name) => [BINARY, 'run', name, '--'] },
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
  await enterSandbox({}, plane);
  const { serverVersion } = JSON.parse(await plane.kubectl(['version', '-o', 'json']));
  console.log(
    `Kubernetes ${serverVersion.gitVersion}, Node ${process.version}, ${availableParallelism()} cores\n`,
  );
  console.log('| Work | Ours | Peer | Ratio | Target |\n|---|---|---|---|---|');
  const chosen = process.argv.slice(2);
  for (const name of chosen.length > 0 ? chosen : Object.keys(PARTS)) await PARTS[name]();
} finally {
  await cleanUp();
  await plane.stop();
}
