import { expect } from 'chai';
import { simulate } from '../simulation/bundle.js';
import { PLANTED_BUGS, RARE } from '../simulation/planted-bugs.js';

describe('the simulation', function () {
  this.timeout(1_200_000);

  // `npm run simulate -- --planted` looks for the rare ones too.
  for (const bug of PLANTED_BUGS.filter(({ name }) => !RARE.test(name))) {
    it(`finds ${bug.name}`, async () => {
      const { stdout, stderr } = await simulate({ runs: 2000 }, bug);
      const seed = /^Seed (\d+) broke the promise "(?!no program crashes)/.exec(stdout)?.[1];
      expect(seed, stdout + stderr).to.be.a('string');
      const unplanted = await simulate({ seed: Number(seed), runs: 1, workload: bug.workload });
      expect(unplanted.code, unplanted.stdout + unplanted.stderr).to.equal(0);
    });
  }
});
