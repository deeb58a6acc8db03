import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect } from 'chai';
import { Turnstile } from '../../../shared/kube/turnstile.js';

describe('the turnstile', () => {
  it('lets the first through at once, then one in each turn of the event loop, newest first', async () => {
    const turnstile = new Turnstile();
    const passed: string[] = [];
    for (const name of 'abcd') void turnstile.pass(Infinity).then(() => passed.push(name));
    const turns = [];
    for (let turn = 0; turn < 3; turn++) {
      await nextTurn();
      turns.push(passed.join(''));
    }
    expect(turns).to.deep.equal(['ad', 'adc', 'adcb']);
  });

  it('turns away a caller that aborts, or whose time runs out, while others keep coming', async () => {
    const turnstile = new Turnstile();
    const stop = new AbortController();
    void turnstile.pass(Infinity);
    const early = Promise.all([turnstile.pass(5), turnstile.pass(Infinity, stop.signal)]);
    let crowded = true;
    const crowd = (async () => {
      while (crowded) await turnstile.pass(Infinity);
    })();
    stop.abort();
    expect(await early).to.deep.equal([false, false]);
    crowded = false;
    await crowd;
    expect(await turnstile.pass(Infinity)).to.equal(true);
  });
});
