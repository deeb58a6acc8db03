import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { expect } from 'chai';
import type * as Library from '../../../shared/library/index.js';
import {
  afterTest,
  cluster,
  namespace,
  projectPath,
  startCommand,
  startLease,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  type Seen,
} from '../../support/index.js';

const LIBRARY = projectPath('dist/library.cjs');
const { keepHeartbeat, withLock }: typeof Library = createRequire(import.meta.url)(LIBRARY);
const apiVersion = 'client.authentication.k8s.io/v1';

let folder: string;
let proxy: Awaited<ReturnType<typeof startProxy>>;

function write(name: string, text: string) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

/** Both contexts lead to the proxy, which therefore sees whichever token is sent. */
function configure(a: object, b: object = {}, current = 'a') {
  const entry = { server: proxy.url, 'certificate-authority': cluster().caFile };
  const config = {
    'current-context': current,
    clusters: ['a', 'b'].map((name) => ({ name, cluster: entry })),
    users: Object.entries({ a, b }).map(([name, user]) => ({ name, user })),
    contexts: ['a', 'b'].map((name) => ({
      name,
      context: { cluster: name, user: name, namespace: namespace() },
    })),
  };
  return { kubeconfig: write('config', JSON.stringify(config)) };
}

function load({ kubeconfig }: { kubeconfig: string }, into = new KubeConfig()) {
  into.loadFromFile(kubeconfig);
  return into;
}

/** Its first run gives alice's token. Later runs give bob's, once the file `go` exists. */
function slowPlugin(validSeconds: number) {
  const script = `
    const { appendFileSync, existsSync } = require('fs');
    if (!existsSync('${folder}')) process.exit(1);
    const first = !existsSync('${folder}/runs');
    appendFileSync('${folder}/runs', 'x');
    (function answer() {
      if (!existsSync('${folder}')) return;
      if (!first && !existsSync('${folder}/go')) return setTimeout(answer, 50);
      const token = first ? '${cluster().tokens.alice}' : '${cluster().tokens.bob}';
      const expirationTimestamp = new Date(Date.now() + ${validSeconds * 1000});
      console.log(JSON.stringify({ apiVersion: '${apiVersion}', status: { token, expirationTimestamp } }));
    })();`;
  const args = ['-e', script];
  return { exec: { apiVersion, command: process.execPath, args, interactiveMode: 'Never' } };
}

const runs = () => readFileSync(join(folder, 'runs'), 'utf8').length;
const bearing = (token: string) => (seen: Seen) => seen.headers.authorization === `Bearer ${token}`;
const isRenewal = ({ method }: Seen) => method === 'PUT';

async function renewals(count: number) {
  const done = () => proxy.requests.filter((seen) => isRenewal(seen) && seen.status === 200).length;
  const target = done() + count;
  await until(() => done() >= target);
}

/** A 401 makes the client load its credentials again. Returns once it has sent another renewal. */
async function refuseOnce() {
  const { caught } = proxy.answer(isRenewal, 401).times(1);
  await until(() => caught[0] && proxy.requests.findLast(isRenewal) !== caught[0]);
}

function beatInLibrary(kubeConfig: KubeConfig) {
  let finish = () => {};
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const beating = keepHeartbeat({ name: 'x', kubeConfig, ttlSeconds: 5 }, () => finished);
  afterTest(() => (finish(), beating));
}

describe('credentials, while a command runs', () => {
  useNamespace({ user: 'alice' });
  beforeEach(async () => {
    folder = tempDirectory();
    proxy = await startProxy();
  });

  for (const [who, begin] of Object.entries({
    run: (config: { kubeconfig: string }) => startLease('run x --ttl 6s -- sleep 60', config),
    "a caller's KubeConfig": (config: { kubeconfig: string }) => beatInLibrary(load(config)),
  })) {
    it(`let ${who} renew with the old token while a slow exec plugin refreshes it`, async () => {
      begin(configure(slowPlugin(1)));
      await until(() => runs() >= 2);
      await renewals(2);
      expect(runs()).to.equal(2);
      write('go', '');
      await until(() => proxy.requests.some(bearing(cluster().tokens.bob)));
    });
  }

  it('name the exec plugin when the lock is lost for want of it', async () => {
    const running = startLease(
      'run x --ttl 6s -- sh -c'.split(' ').concat('echo in; exec sleep 60'),
      configure(slowPlugin(3600)),
    );
    await running.waitFor('in\n');
    proxy.answer(bearing(cluster().tokens.alice), 401);
    await running.waitFor(/lost the lock x: .*still waiting for the exec plugin "/);
    write('go', '');
    expect((await running.exited).code).to.equal(76);
  });

  it('keep the last good token when its file is deleted or emptied', async () => {
    const tokenFile = write('token', cluster().tokens.alice);
    startLease('heartbeat x --interval 100ms', configure({ tokenFile }));
    await renewals(1);
    for (const spoil of [() => rmSync(tokenFile), () => write('token', '')]) {
      spoil();
      await refuseOnce();
      await renewals(2);
    }
  });

  it('keep the last good certificate when its file is deleted or half rotated', async () => {
    const { cert, key } = await cluster().issueCertificate({ name: 'alice' });
    const next = await cluster().issueCertificate({ name: 'alice' });
    const files = { 'client-certificate': write('crt', cert), 'client-key': write('key', key) };
    // The proxy passes on the token, but no certificate.
    startLease(
      'heartbeat x --interval 100ms',
      configure({ ...files, token: cluster().tokens.alice }),
    );
    await renewals(1);
    for (const spoil of [() => rmSync(join(folder, 'crt')), () => write('crt', next.cert)]) {
      spoil();
      await refuseOnce();
      await renewals(2);
    }
  });

  const jwt = (sub: string, exp = 9e9) =>
    `e30.${Buffer.from(JSON.stringify({ sub, exp })).toString('base64url')}.x`;
  const oidc = (token: string) => ({
    'auth-provider': { name: 'oidc', config: { 'id-token': token } },
  });

  for (const [change, apply] of Object.entries({
    'the current context changes': () => configure(oidc(jwt('a')), oidc(jwt('b')), 'b'),
    "the user's name is given to another": () => configure(oidc(jwt('b'))),
  })) {
    it(`send no other user's id-token when ${change}, but do take a refreshed one`, async () => {
      // The API server knows no such token, so the proxy answers for it.
      const metadata = { name: 'x', namespace: namespace(), resourceVersion: '1', uid: 'u' };
      // A renewal counts only if the reply shows it.
      const renewTime = '2999-01-01T00:00:00.000000Z';
      const body = { metadata, spec: { holderIdentity: 'x', leaseDurationSeconds: 60, renewTime } };
      let refusing = false;
      const refusals = proxy.answer(() => refusing, 401);
      proxy.answer(({ path }) => path.includes('/leases'), 200, { body });
      startLease('heartbeat x --interval 100ms', configure(oidc(jwt('a')), oidc(jwt('b'))));
      await renewals(2);
      apply();
      refusing = true;
      await until(() => refusals.caught.length >= 3);
      expect(proxy.requests.filter(bearing(jwt('b')))).to.have.length(0);
      configure(oidc(jwt('a', 8e9)), oidc(jwt('b')), 'b');
      await until(() => proxy.requests.some(bearing(jwt('a', 8e9))));
    });
  }

  it("stay the first user's when a caller changes its KubeConfig's context", async () => {
    const { alice, bob } = cluster().tokens;
    const kubeConfig = load(configure({ token: alice }, { token: bob }));
    beatInLibrary(kubeConfig);
    await until(() => proxy.requests.some(({ write }) => write));
    kubeConfig.setCurrentContext('b');
    await refuseOnce();
    expect(proxy.requests.filter(bearing(bob))).to.have.length(0);
  });

  it("are taken from a caller's reloaded KubeConfig only if its server is the same", async () => {
    const { alice, bob } = cluster().tokens;
    const kubeConfig = load(configure({ token: alice }));
    beatInLibrary(kubeConfig);
    await until(() => proxy.requests.some(({ write }) => write));
    load(configure({ token: bob }), kubeConfig);
    Object.assign(kubeConfig.getCurrentCluster()!, { server: cluster().server });
    await refuseOnce();
    expect(proxy.requests.filter(bearing(bob))).to.have.length(0);
    load(configure({ token: bob }), kubeConfig);
    await refuseOnce();
    expect(proxy.requests.some(bearing(bob))).to.equal(true);
  });

  it('come from one run of the exec plugin for all library calls with the same environment', async () => {
    const config = configure(slowPlugin(3600));
    write('go', '');
    const script = `(async () => {
      const lock = (name) => require(${JSON.stringify(LIBRARY)}).withLock({ name }, () => {});
      await Promise.all(['a', 'b', 'c'].map(lock));
      await lock('d');
      process.env.PROFILE = 'another';
      await lock('e');
    })()`;
    await succeed(startCommand(process.execPath, ['-e', script], config).exited);
    expect(runs()).to.equal(2);
    await Promise.all(
      ['f', 'g'].map((name) => withLock({ name, kubeConfig: load(config) }, () => {})),
    );
    expect(runs()).to.equal(3);
  });
});
