import { expect } from 'chai';
import { simulate } from '../simulation/bundle.js';
import { PLANTED_BUGS } from '../simulation/planted-bugs.js';

describe('the simulation', function () {
  this.timeout(1_200_000);

  for (const bug of PLANTED_BUGS) {
    it(`finds ${bug.name}`, async () => {
      const { stdout, stderr } = await simulate({ runs: 3000 }, bug);
      expect(stdout, stdout + stderr).to.match(
        /^Seed \d+ broke the promise "(?!no program crashes)/,
      );
    });
  }
});
