import { getEventListeners } from 'node:events';
import { setImmediate as turn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect } from 'chai';
import { childController } from '../../../shared/time/signals.js';

describe('a child controller', () => {
  it('leaves no listener on its parent, though it outlived a garbage collection', async () => {
    const { signal } = new AbortController();
    const children = [childController(signal), childController(signal), childController(signal)];
    await turn();
    setFlagsFromString('--expose-gc');
    runInNewContext('gc')();
    for (const child of children) child.abort();
    expect(getEventListeners(signal, 'abort')).to.eql([]);
  });

  it('lets many hedged attempts listen, with no warning on stderr', async () => {
    const warnings = [];
    const collect = (warning) => warnings.push(warning);
    process.on('warning', collect);
    const { signal } = childController();
    for (let attempt = 0; attempt < 20; attempt++) signal.addEventListener('abort', () => attempt);
    await turn();
    process.off('warning', collect);
    expect(warnings).to.eql([]);
  });
});
