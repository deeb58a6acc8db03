import { expect } from 'chai';
import { plant, simulate } from '../simulation/bundle.js';
import { PLANTED_BUGS, RARE } from '../simulation/planted-bugs.js';
import { searchFor } from '../simulation/search.js';

describe('the simulation', function () {
  this.timeout(1_200_000);

  it('has the text that each planted bug replaces', () => {
    for (const bug of PLANTED_BUGS) expect(plant(bug).size, bug.name).to.be.above(0);
  });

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

  // `npm run simulate -- --planted` looks for the rare ones too.
  for (const bug of PLANTED_BUGS.filter(({ name }) => !RARE.test(name))) {
    it(`finds ${bug.name}`, async () => {
      const { found, report } = await searchFor(bug, { runs: 2000 });
      expect(found, report).to.be.a('string');
    });
  }
});
