import { expect } from 'chai';
import { simulate } from './bundle.js';
import { PLANTED_BUGS } from './planted-bugs.js';

describe('the simulation', function () {
  this.timeout(300_000);

  it('finds no broken promise in a fixed set of seeds', async () => {
    const { code, stdout, stderr } = await simulate({ seed: 1, runs: 60 });
    expect(code, stdout + stderr).to.equal(0);
    for (const work of ['acquisitions', 'pods reaped', 'Namespaces reaped', 'forecasts'])
      expect(stdout).to.match(new RegExp(`^Work: .*${work} [1-9]`, 'm'));
  });

  it('prints the same for one seed, and another digest for another', async () => {
    const runs = [7, 7, 8].map((seed) => simulate({ seed, runs: 1 }));
    const [first, again, other] = (await Promise.all(runs)).map(({ stdout }) => stdout);
    expect(again).to.equal(first);
    expect(other).not.to.include(/^Digest: \w{8}$/m.exec(first)![0]);
  });

  // test/slow/planted-bugs.test.ts looks for the rest.
  it('finds a planted bug, and shows the seed and a short history', async () => {
    const bug = PLANTED_BUGS.find(({ name }) => name === 'a trusted Date header')!;
    const { code, stdout, stderr } = await simulate({ runs: 200 }, bug);
    expect(code, stdout + stderr).to.equal(1);
    const lines = stdout.trim().split('\n');
    // Of two holders at once, the later may begin its work first.
    expect(lines[0]).to.match(/^Seed \d+ broke the promise "(no overlap|tokens grow)"/);
    expect(lines.at(-2)).to.include('BROKEN');
    expect(lines.length).to.be.within(5, 42);
  });
});
