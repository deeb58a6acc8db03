import { expect } from 'chai';
import {
  kubectl,
  leases,
  makeLease,
  startKubectl,
  startProxy,
  until,
  useNamespace,
} from '../../support/index.js';

describe('the fault proxy', () => {
  useNamespace({ user: 'alice' });
  const isWrite = (request) => request.write;
  const label = 'label lease x colour=red';
  const colour = async () => (await leases().get('x')).metadata.labels?.colour;
  let proxy;

  beforeEach(async () => {
    await makeLease('x');
    proxy = await startProxy({ user: 'alice' });
  });

  it('applies a write whose reply it drops', async () => {
    proxy.dropReply(isWrite);
    expect((await kubectl(label, proxy)).code).to.equal(1);
    expect(await colour()).to.equal('red');
  });

  it('keeps a held request from the API server until it is released', async () => {
    const rule = proxy.hold(isWrite);
    const labelling = startKubectl(label, proxy);
    await until(() => rule.caught.length);
    expect(await colour()).to.equal(undefined);
    rule.release();
    expect((await labelling.exited).code).to.equal(0);
    expect(await colour()).to.equal('red');
  });

  it('refuses writes while reads work', async () => {
    proxy.refuseWrites(500);
    expect((await kubectl(label, proxy)).stderr).to.contain('injected 500');
    expect((await kubectl('get lease x', proxy)).code).to.equal(0);
  });

  it('passes injected events, and no real ones, through a silenced watch', async () => {
    const watcher = startKubectl('get leases --watch -o name', proxy);
    await until(() => proxy.openWatches().length);
    await makeLease('heard');
    await watcher.waitFor('heard');
    proxy.silenceOpenWatches();
    const object = { ...(await makeLease('unheard')), metadata: { name: 'injected' } };
    proxy.injectWatchEvent({ type: 'ADDED', object });
    await watcher.waitFor('injected');
    expect(watcher.stdout).not.to.contain('unheard');
  });
});
