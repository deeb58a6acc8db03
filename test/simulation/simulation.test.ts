import { expect } from 'chai';
import { simulate } from './bundle.js';

describe('the simulation', function () {
  this.timeout(300_000);

  it('finds no broken promise in its first few seeds', async () => {
    const { code, stdout, stderr } = await simulate({ seed: 1, runs: 12 });
    expect(code, stdout + stderr).to.equal(0);
    for (const work of ['acquisitions', 'pods reaped'])
      expect(stdout).to.match(new RegExp(`^Work: .*${work} [1-9]`, 'm'));
  });

  it('prints the same for one seed, and another digest for another', async () => {
    const runs = [7, 7, 8].map((seed) => simulate({ seed, runs: 1 }));
    const [first, again, other] = (await Promise.all(runs)).map(({ stdout }) => stdout);
    expect(again).to.equal(first);
    expect(other).not.to.include(/^Digest: \w{8}$/m.exec(first)![0]);
  });
});
