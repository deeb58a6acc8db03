import { once } from 'node:events';
import { createRequire } from 'node:module';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { expect } from 'chai';
import type * as Library from '../../../shared/library/index.js';
import {
  afterTest,
  cluster,
  kubectl,
  lease,
  leases,
  makePod,
  makeObject,
  namespace,
  pods,
  projectPath,
  sandbox,
  startLease,
  startProxy,
  succeed,
  until,
  useNamespace,
} from '../../support/index.js';

const library: typeof Library = createRequire(import.meta.url)(projectPath('dist/library.cjs'));
const { electLeader, keepHeartbeat, LeaseError, withLock } = library;

function options(path = sandbox().kubeconfig) {
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromFile(path);
  return { name: 'x', kubeConfig };
}

const failureOf = (pending: Promise<unknown>) =>
  pending.then(
    () => expect.fail('it resolved'),
    (error) => error,
  );
const aborted = async (signal: AbortSignal) =>
  void (signal.aborted || (await once(signal, 'abort')));

describe('the library', () => {
  useNamespace({ user: 'alice' });

  it('gives an owner reference, and stops for good when that Lease is gone', async () => {
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a' } };
    const failure = await failureOf(
      keepHeartbeat({ ...options(), ttlSeconds: 5 }, async ({ signal, ownerReference }) => {
        const refusal = await failureOf(ownerReference({ ...secret, kind: 'Namespace' }));
        const annotations = { 'helm.sh/resource-policy': 'keep' };
        const marked = { ...secret, metadata: { name: 'b', annotations } };
        expect((await failureOf(ownerReference(marked))).message).to.contain('resource-policy');
        const [reference] = await Promise.all([
          ownerReference(secret),
          ownerReference(marked, { force: true }),
        ]);
        const { metadata } = await leases().get('x');
        await succeed(lease('delete x --force'));
        await aborted(signal);
        throw { refusal, reference, metadata };
      }),
    );
    const { refusal, reference, metadata } = failure.cause;
    expect(failure.code).to.equal('LOST');
    expect(refusal.message).to.contain('cluster-scoped');
    expect(reference).to.include({ kind: 'Lease', name: 'x', uid: metadata.uid });
    expect(metadata.labels).to.include({ 'kubectl-lease.io/owns-objects': 'true' });
    const { names } = JSON.parse(metadata.annotations['kubectl-lease.io/dependents']);
    expect(names).to.have.members(['secret/a', 'secret/b']);
    expect(await leases().find('x')).to.equal(undefined);
  });

  it('throws what the leader throws while it steps down, unless that is the abort itself', async () => {
    const stepDown = (errorOf: (signal: AbortSignal) => unknown) => {
      const stop = new AbortController();
      return electLeader({ ...options(), signal: stop.signal }, ({ signal }) => {
        stop.abort();
        throw errorOf(signal);
      });
    };
    await stepDown((signal) => signal.reason);
    const error = await failureOf(stepDown(() => new Error('could not flush')));
    expect(error.message).to.equal('could not flush');
  });

  it('exports what it promises, and no more', () => {
    expect(Object.keys(library)).to.have.members([
      'ApiError',
      'ConfigError',
      'InputError',
      'LeaseError',
      'NetworkError',
      'Refusal',
      'acquireLock',
      'electLeader',
      'keepHeartbeat',
      'startHeartbeat',
      'withLock',
    ]);
  });

  it('never runs more functions at once than there are slots', async () => {
    let running = 0;
    let most = 0;
    const work = async () => {
      most = Math.max(most, ++running);
      await until(() => most >= 2);
      await leases().list({});
      running--;
    };
    await Promise.all(Array.from({ length: 8 }, () => withLock({ ...options(), slots: 2 }, work)));
    expect(most).to.equal(2);
  });

  it('aborts the signal before another can take a lock that it cannot renew', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const order: string[] = [];
    let onHeld;
    // It starts outside the holder's function, where waiting for the same lock is refused.
    const next = new Promise((resolve) => (onHeld = resolve)).then((token) =>
      withLock(options(), (lock) => order.push(lock.token > token ? 'next' : 'a lower token')),
    );
    const error = await failureOf(
      withLock({ ...options(proxy.kubeconfig), ttlSeconds: 5 }, async ({ signal, token }) => {
        proxy.stall();
        onHeld(token);
        await aborted(signal);
        order.push(signal.reason.code);
      }),
    );
    await next;
    expect(error).to.be.instanceOf(LeaseError).and.to.include({ code: 'LOST' });
    expect(order).to.deep.equal(['LOST', 'next']);
  });

  it('reports a loss to work that blocked the event loop past its deadline', async () => {
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3500);
    expect(await failureOf(withLock({ ...options(), ttlSeconds: 5 }, block))).to.include({
      code: 'LOST',
    });
  });

  it("releases the lock, and passes on the function's own error", async () => {
    const thrown = new Error('mine');
    expect(await failureOf(withLock(options(), () => Promise.reject(thrown)))).to.equal(thrown);
    await succeed(lease('acquire x'));
  });

  it('shares a queue with the plugin, and leaves it when the caller aborts', async () => {
    await succeed(lease('acquire x'));
    const caller = new AbortController();
    const waiting = failureOf(withLock({ ...options(), signal: caller.signal }, () => 'ran'));
    await until(async () => (await leases().list({})).items.length === 2);
    const behind = startLease('run x -- true');
    await behind.waitFor('number 2');
    caller.abort('enough');
    expect(await waiting).to.equal('enough');
    await behind.waitFor('number 1');
  });

  it('stands for election again after its leadership was broken', async () => {
    const caller = new AbortController();
    afterTest(() => caller.abort());
    const tokens: bigint[] = [];
    const election = electLeader(
      { ...options(), ttlSeconds: 5, signal: caller.signal },
      ({ signal, token }) => {
        tokens.push(token);
        return aborted(signal);
      },
    );
    await until(() => tokens.length === 1);
    await succeed(lease('break x --now'));
    await until(() => tokens.length === 2);
    caller.abort();
    await election;
    expect(tokens[1] > tokens[0]).to.equal(true);
    expect((await leases().get('x')).spec?.holderIdentity).to.equal('');
  });

  it('rejects when the leader itself throws, even the loss of another lock', async () => {
    const thrown = new LeaseError('LOST', 'an inner lock');
    expect(await failureOf(electLeader(options(), () => Promise.reject(thrown)))).to.equal(thrown);
  });

  it('stands for election through an outage at its start, but not without permission', async () => {
    const proxy = await startProxy({ user: 'alice' });
    const outage = proxy.cut();
    const errors: Error[] = [];
    const onError = (error: Error) => (errors.push(error), outage.release());
    await electLeader({ ...options(proxy.kubeconfig), onError }, () => undefined);
    expect(errors).to.have.length(1);
    expect(
      (await failureOf(electLeader({ ...options(), namespace: 'default' }, () => undefined)))
        .message,
    ).to.contain('forbidden');
  });

  it("keeps a pod's heartbeat until the pod is gone, and never labels the pod", async () => {
    const pod = await makePod('x');
    const error = await failureOf(
      keepHeartbeat({ ...options(), pod: true, ttlSeconds: 3 }, async ({ signal }) => {
        const first = await leases().get('x');
        expect(first.metadata.ownerReferences?.[0].uid).to.equal(pod.metadata.uid);
        await until(
          async () => (await leases().get('x')).spec?.renewTime !== first.spec?.renewTime,
        );
        expect((await pods().get('x')).metadata.labels).to.equal(undefined);
        await pods().delete({ metadata: { name: 'x' } });
        await aborted(signal);
      }),
    );
    expect(error).to.include({ code: 'LOST', message: 'pod x is gone' });
  });

  it('gives no owner reference for an object that was there before, unless told to', async () => {
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'old' } };
    await makeObject(secret);
    await keepHeartbeat(options(), async ({ ownerReference }) => {
      expect((await failureOf(ownerReference(secret))).message).to.include('no heartbeat owns it');
      expect(await ownerReference(secret, { existing: true })).to.include({ kind: 'Lease' });
      await succeed(kubectl('label secret old kubectl-lease.io/reap=false'));
      const kept = await failureOf(ownerReference(secret, { existing: true }));
      expect(kept.message).to.include('is kept');
      expect(await ownerReference(secret, { force: true })).to.include({ kind: 'Lease' });
    });
  });

  it('logs in with the client certificate of a KubeConfig that was built in code', async () => {
    const { cert, key } = await cluster().issueCertificate({ name: 'bob' });
    const base64 = (text: string) => Buffer.from(text).toString('base64');
    const kubeConfig = new KubeConfig();
    kubeConfig.loadFromClusterAndUser(
      {
        name: 'c',
        server: cluster().server,
        caData: base64(cluster().read('ca.crt')),
        skipTLSVerify: false,
      },
      { name: 'u', certData: base64(cert), keyData: base64(key) },
    );
    expect(
      await withLock({ name: 'x', namespace: namespace(), kubeConfig }, ({ slot }) => slot),
    ).to.equal(0);
  });

  it('refuses bad options, and creates nothing', async () => {
    const cases = [
      [{ name: '../x' }, 'invalid name'],
      [{ namespace: 'A' }, 'invalid namespace'],
      [{ ttlSeconds: 4 }, 'ttl'],
      [{ slots: 0 }, 'slots'],
      [{ timeoutMs: NaN }, 'timeoutMs'],
      [{ holder: ' ' }, 'holder'],
    ] as const;
    for (const [bad, message] of cases) {
      expect((await failureOf(withLock({ ...options(), ...bad }, () => 'ran'))).message).to.contain(
        message,
      );
    }
    expect((await leases().list({})).items).to.deep.equal([]);
  });
});
