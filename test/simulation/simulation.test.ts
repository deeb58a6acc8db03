import { expect } from 'chai';
import { simulate } from './bundle.js';
import { FOUND_AT, PLANTED_BUGS } from './planted-bugs.js';

describe('the simulation', function () {
  this.timeout(300_000);

  it('finds no broken promise in a fixed set of seeds', async () => {
    const { code, stdout, stderr } = await simulate({ seed: 1, runs: 30 });
    expect(code, stdout + stderr).to.equal(0);
    expect(stdout).to.match(/^Work: .*acquisitions [1-9].*pods reaped [1-9]/m);
  });

  for (const [name, seed] of Object.entries(FOUND_AT)) {
    it(`passes seed ${seed}, which ${name} failed`, async () => {
      const { code, stdout, stderr } = await simulate({ seed, runs: 1 });
      expect(code, stdout + stderr).to.equal(0);
    });
  }

  it('prints the same for one seed, and another digest for another', async () => {
    const runs = [7, 7, 8].map((seed) => simulate({ seed, runs: 1 }));
    const [first, again, other] = (await Promise.all(runs)).map(({ stdout }) => stdout);
    expect(again).to.equal(first);
    expect(other).not.to.include(/^Digest: \w{8}$/m.exec(first)![0]);
  });

  // `npm run simulate -- --planted` shows the rest.
  const promises = {
    // Of two holders at once, the later may begin its work first.
    'a trusted Date header': '(no overlap|tokens grow)',
    'a reap that ignores its read of the Lease': 'no deletion without silence',
  };
  for (const [name, promise] of Object.entries(promises)) {
    it(`finds ${name}, and shows the seed and a short history`, async () => {
      const bug = PLANTED_BUGS.find((planted) => planted.name === name);
      const { code, stdout, stderr } = await simulate({ runs: 200 }, bug);
      expect(code, stdout + stderr).to.equal(1);
      const lines = stdout.trim().split('\n');
      expect(lines[0]).to.match(new RegExp(`^Seed \\d+ broke the promise "${promise}"`));
      expect(lines.at(-2)).to.include('BROKEN');
      expect(lines.length).to.be.within(5, 42);
    });
  }
});
