import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import { expect } from 'chai';
import { hasListedClient } from '../../../shared/heartbeat/rules/clients.js';
import {
  leases,
  namespace,
  projectPath,
  startCommand,
  startProxy,
  succeed,
  tempDirectory,
  until,
  useNamespace,
  type CommandOptions,
} from '../../support/index.js';
import { holderOf } from '../lock/holders.js';
import { create, manifest, untilOnly } from '../plugin/environments.js';
import { exits, leaseNames, renewals } from '../plugin/scenery.js';

/** Runs `body` in a process of its own, with the library as `lib`. Node 20 has no `await using`. */
function startProgram(body: string, options?: CommandOptions) {
  const path = join(tempDirectory(), 'program.mjs');
  const source = `import lib from ${JSON.stringify(projectPath('dist/library.cjs'))};
    import { once } from 'node:events';
    const input = async () => { await once(process.stdin, 'data'); process.stdin.destroy(); };
    const fault = (pending) => pending.catch((e) => console.log(e.name, e.code ?? e.message));
    ${body}`;
  writeFileSync(path, transformSync(source, { target: 'node20' }).code);
  return startCommand(process.execPath, [path], { input: null, ...options });
}

describe("the library's acquireLock", () => {
  useNamespace();

  it('waits its turn, holds until released, and is released by await using', async () => {
    await exits(0, 'acquire x --holder first --ttl 1h');
    const program = startProgram(`
      await fault(lib.acquireLock({ name: 'x', timeoutMs: 0 }));
      const lock = await lib.acquireLock({ name: 'x', ttlSeconds: 5 });
      console.log('held', typeof lock.token, lock.slot);
      await input();
      await Promise.all([lock.release(), lock.release()]);
      console.log('aborted', lock.signal.aborted);
      await using scoped = await lib.acquireLock({ name: 'y', remove: true });
      console.log('scoped', scoped.signal.aborted);`);
    await program.waitFor('LeaseError BUSY');
    await exits(0, 'release x --holder first');
    await program.waitFor('held bigint 0');
    await renewals('x', 2);
    await exits(75, 'run x --no-wait -- true');
    program.write('\n');
    expect(await succeed(program.exited)).to.match(/aborted true\nscoped false\n$/);
    expect(await holderOf('x')).to.equal('');
    expect(await leaseNames()).to.eql(['x']);
  });

  it('aborts its signal when the lock is lost, and release then says so', async () => {
    const program = startProgram(`
      const lock = await lib.acquireLock({ name: 'x' });
      lock.signal.onabort = () => console.log('stop:', lock.signal.reason.message);
      console.log('held');
      await input();
      await fault(lock.release());`);
    await program.waitFor('held');
    await exits(0, 'break x');
    await program.waitFor(/stop: lost the lock x: it is now held by "broken-by/);
    program.write('\n');
    expect(await succeed(program.exited)).to.match(/LeaseError LOST\n$/);
  });

  it('lets the process end when it is forgotten, even with a request under way', async () => {
    const proxy = await startProxy();
    const program = startProgram(
      `await lib.acquireLock({ name: 'x', ttlSeconds: 3600 }); console.log('held'); await input();`,
      proxy,
    );
    await program.waitFor('held');
    await until(() => proxy.openWatches().length > 0);
    const stalled = proxy.stall();
    proxy.cutConnections();
    await until(() => stalled.caught.length > 0);
    program.write('\n');
    await succeed(program.exited);
    expect((await leases().get('x')).spec?.holderIdentity).to.match(/@/);
  });
});

describe("the library's options", () => {
  useNamespace({ editors: ['bob'] });

  it('choose a context, and every function refuses an unknown one', async () => {
    const program = startProgram(`
      const bob = { name: 'x', context: 'bob' };
      await lib.withLock({ name: 'x' }, () => {}).catch((error) => console.log(error.status));
      await fault(lib.acquireLock({ ...bob, context: 'nope' }));
      await fault(lib.acquireLock({ ...bob, kubeConfig: {} }));
      await fault(lib.acquireLock({ ...bob, name: 'never', ttl: 5 }));
      await fault(lib.acquireLock({ ...bob, name: 'never', once: 'v' }));
      await fault(lib.withLock({ ...bob, name: 'never', ttl: 5 }, () => {}));
      await fault(lib.electLeader({ ...bob, name: 'never', slots: 2 }, () => {}));
      await fault(lib.keepHeartbeat({ ...bob, name: 'never', slots: 2 }, () => {}));
      for (const again of [undefined, undefined, true])
        console.log(await lib.withLock({ ...bob, ttl: undefined, once: 'v', again }, () => 'ran'));
      await lib.electLeader(bob, () => {});
      await lib.keepHeartbeat({ ...bob, name: 'm' }, () => {});`);
    const { code, stdout, stderr } = await program.exited;
    expect(code, stderr).to.equal(0);
    expect(stdout.split('\n').map((line) => line.replace(/: .*/, ''))).to.eql([
      '403',
      'ConfigError context "nope" does not exist in the kubeconfig',
      'InputError give context or kubeConfig, not both',
      'InputError acquireLock has no option "ttl"',
      'InputError acquireLock has no option "once"',
      'InputError withLock has no option "ttl"',
      'InputError electLeader has no option "slots"',
      'InputError keepHeartbeat has no option "slots"',
      ...['ran', 'undefined', 'ran', ''],
    ]);
    expect(await leaseNames()).to.eql(['m', 'x']);
  });
});

describe("the library's startHeartbeat", () => {
  useNamespace();

  it('renews until stopped, and with remove deletes what it owns', async () => {
    const program = startProgram(`
      await fault(lib.startHeartbeat({ name: 'a', ttl: 5 }));
      await fault(lib.startHeartbeat({ name: 'a', wholeNamespace: true, pod: true }));
      await using beat = await lib.startHeartbeat({ name: 'a', ttlSeconds: 5, remove: true, context: 'bob' });
      const owner = await beat.ownerReference({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' } });
      console.log('beating in', beat.namespace, JSON.stringify(owner));
      await input();`);
    const [, where, owner] = await program.waitFor(/beating in (\S+) (.*)\n/);
    expect(where).to.equal(namespace());
    expect(program.stdout).to.match(
      /InputError startHeartbeat has no option "ttl".*\nInputError with wholeNamespace/,
    );
    await create(manifest('Secret', 's', {}, { ownerReferences: [JSON.parse(owner)] }));
    await renewals('a', 2);
    program.write('\n');
    await succeed(program.exited);
    await untilOnly('secrets,leases');
  });

  it('lets the process end if it is forgotten, and leaves its client listed', async () => {
    await succeed(startProgram(`await lib.startHeartbeat({ name: 'a', remove: true });`).exited);
    expect(hasListedClient(await leases().get('a'))).to.equal(true);
  });

  it('aborts its signal when it is lost, and stop then says so', async () => {
    const program = startProgram(`
      const beat = await lib.startHeartbeat({ name: 'a', ttlSeconds: 3, remove: true });
      beat.signal.onabort = () => console.log('stop:', beat.signal.reason.message);
      console.log('beating');
      await input();
      await fault(beat.stop());`);
    await program.waitFor('beating');
    await leases().patch('a', { spec: { holderIdentity: 'bob', leaseDurationSeconds: 600 } });
    await program.waitFor('stop: lease a is now held by "bob"');
    program.write('\n');
    expect(await succeed(program.exited)).to.include('LeaseError LOST');
    expect(await holderOf('a')).to.equal('bob');
  });
});
