import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { clientsOf } from '../../shared/heartbeat/rules/clients.js';
import { podNames, REAP } from '../integration/server/scene.js';
import {
  leases,
  makePod,
  microTime,
  namespace,
  projectPath,
  recipe,
  sleep,
  startCommand,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  useOwnPlane,
  writeFiles,
} from '../support/index.js';

const SESSIONS = 200;
/** The guide's own. With a shorter one, the renewals alone fill a control plane that shares its CPU. */
const TTL_MS = 60_000;

async function startBackEnd(settings = {}) {
  const cwd = writeFiles(tempDirectory(), { 'back-end.mjs': recipe('session-back-end') });
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(projectPath(), join(cwd, 'node_modules/kubectl-lease'));
  symlinkSync(projectPath('node_modules/@kubernetes'), join(cwd, 'node_modules/@kubernetes'));
  const env = { NAMESPACE: namespace(), PORT: '0', TTL_SECONDS: `${TTL_MS / 1000}`, ...settings };
  const child = startCommand(process.execPath, ['back-end.mjs'], { cwd, env });
  await child.waitFor('ready on', 120_000);
  const url = `http://127.0.0.1:${/ready on (\d+)/.exec(child.stdout)![1]}/`;
  const ask = async (method: string, name = '') => {
    const reply = await fetch(url + name, { method });
    const text = await reply.text();
    expect(reply.status, child.stderr).to.equal(200);
    return text;
  };
  const shutDown = () => {
    child.kill('SIGTERM');
    return succeed(child.exited);
  };
  return { ask, shutDown, kill: (signal: NodeJS.Signals) => child.kill(signal) };
}

/** A brake could hide a session that nobody renews, so each must also be renewed from now on. */
async function expectKept(names: string[]) {
  const since = microTime();
  const expectPods = async () => expect((await podNames()).sort()).to.eql(names.toSorted());
  await expectPods();
  await until(async () => {
    const { items } = await leases().list({});
    const renewed = items.filter(({ spec }) => spec!.renewTime! > since);
    return names.every((name) => renewed.some(({ metadata }) => metadata.name === name));
  }, SLOWLY);
  await expectPods();
}

const SLOWLY = { intervalMs: 500, timeoutMs: 4 * TTL_MS };
const untilNoPods = () => until(async () => (await podNames()).length === 0, SLOWLY);

describe("the guide's session back end", function () {
  this.timeout(900_000);
  // So many silent heartbeats would engage a shared plane's brake.
  useOwnPlane({ install: true, flags: ['--max-reaps-per-second=100'] });
  useNamespace({ user: 'alice' });

  it(`keeps ${SESSIONS} sessions through a rolling restart, a SIGKILL and starvation, and loses them with no successor`, async () => {
    const first = await startBackEnd();
    const names: string[] = [];
    while (names.length < SESSIONS)
      names.push(...(await Promise.all(Array.from({ length: 10 }, () => first.ask('POST')))));

    const second = await startBackEnd();
    names.push(await first.ask('POST'), await first.ask('POST'));
    await second.ask('DELETE', names.shift());
    await first.shutDown();
    await sleep(TTL_MS);
    await expectKept(names);

    second.kill('SIGKILL');
    const third = await startBackEnd();
    await third.ask('DELETE', names.shift());
    await expectKept(names);
    expect(names).to.have.length(SESSIONS);
    // While the killed replica is listed, the brake would take a shutdown for a crash.
    await until(async () => {
      const { items } = await leases().list({});
      return items.every((lease) => clientsOf(lease).size === 1);
    }, SLOWLY);

    for (let stops = 0; stops < 8; stops++) {
      third.kill('SIGSTOP');
      await sleep(TTL_MS / 4);
      third.kill('SIGCONT');
      await sleep(50);
    }
    await expectKept(names);

    await third.shutDown();
    expect(await podNames()).to.have.length(SESSIONS);
    await untilNoPods();
  });

  it('ends a session at its longest life, and takes a late logout for done', async () => {
    const backEnd = await startBackEnd({ TTL_SECONDS: '3', LIFE_SECONDS: '2' });
    const name = await backEnd.ask('POST');
    expect(await podNames()).to.eql([name]);
    await untilNoPods();
    await backEnd.ask('DELETE', name);
  });

  it('can be replaced by plain Leases', async () => {
    const { metadata } = await makePod('plain', { labels: REAP });
    const lease = recipe('session-lease')
      .replaceAll('POD_NAME', metadata.name)
      .replace('POD_UID', metadata.uid!)
      .replace(': 60', ': 2');
    const cwd = writeFiles(tempDirectory(), { 'lease.yaml': lease });
    await succeed(startCommand('kubectl', 'create -f lease.yaml', { cwd }).exited);
    // Sooner than a pod with no Lease of its own would go.
    await until(async () => (await podNames()).length === 0, { timeoutMs: 30_000 });
  });
});
