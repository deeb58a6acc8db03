import { setImmediate } from 'node:timers/promises';
import { expect } from 'chai';
import { CredentialCache } from '../../../shared/kube/config/credential-cache.js';
import { VirtualClock } from '../../virtual/clock.js';

function cacheOf(validForMs: number) {
  const state = { loads: 0, failing: false };
  const load = async () => {
    state.loads++;
    if (state.failing) throw new Error('no luck');
    return { headers: { load: String(state.loads) }, validForMs };
  };
  const clock = new VirtualClock();
  const cache = new CredentialCache(load, undefined, clock);
  const at = async (nowMs: number) => {
    clock.jump(nowMs - clock.monotonicMs());
    const { headers } = await cache.get();
    await setImmediate();
    return Number(headers.load);
  };
  return { cache, state, at };
}

describe('the credential cache', () => {
  for (const [validForMs, refreshAtMs] of [
    [60_000, 30_000],
    [3_600_000, 3_300_000],
  ]) {
    it(`refreshes a credential of ${validForMs} ms in the background, at ${refreshAtMs} ms`, async () => {
      const { at } = cacheOf(validForMs);
      const times = [0, refreshAtMs - 1, refreshAtMs, refreshAtMs];
      const served = [];
      for (const nowMs of times) served.push(await at(nowMs));
      expect(served).to.deep.equal([1, 1, 1, 2]);
    });
  }

  it('replaces an expired credential at once if that is quick', async () => {
    const { at } = cacheOf(1000);
    expect([await at(0), await at(1000)]).to.deep.equal([1, 2]);
  });

  it('serves the last good credential while refreshes fail, and spaces them', async () => {
    const { at, state } = cacheOf(1000);
    await at(0);
    state.failing = true;
    expect([await at(2000), await at(3000), state.loads]).to.deep.equal([1, 1, 2]);
    state.failing = false;
    expect(await at(12_000)).to.equal(3);
  });

  it('loads once for many refusals of one credential', async () => {
    const { cache, at } = cacheOf(Infinity);
    const first = await cache.get();
    for (let i = 0; i < 3; i++) {
      cache.invalidate(first);
      expect(await at(0)).to.equal(2);
    }
  });
});
