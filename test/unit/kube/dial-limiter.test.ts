import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'chai';
import { DialLimiter } from '../../../shared/kube/http/dial-limiter.js';

describe('the turnstile', () => {
  it('lets the first through at once, then one in each turn of the event loop, newest first', async () => {
    const limiter = new DialLimiter();
    const passed: string[] = [];
    for (const name of 'abcd') void limiter.pass(Infinity).then(() => passed.push(name));
    const turns = [];
    for (let turn = 0; turn < 3; turn++) {
      await nextTurn();
      turns.push(passed.join(''));
    }
    expect(turns).to.deep.equal(['ad', 'adc', 'adcb']);
  });

  it('turns away a caller that aborts, or whose time runs out, while others keep coming', async () => {
    const limiter = new DialLimiter();
    const stop = new AbortController();
    void limiter.pass(Infinity);
    const early = Promise.all([limiter.pass(5), limiter.pass(Infinity, stop.signal)]);
    let crowded = true;
    const crowd = (async () => {
      while (crowded) await limiter.pass(Infinity);
    })();
    stop.abort();
    expect(await early).to.deep.equal([false, false]);
    crowded = false;
    await crowd;
    expect(await limiter.pass(Infinity)).to.equal(true);
  });
});
