import { expect } from 'chai';
import { simulate } from '../simulation/bundle.js';
import { PLANTED_BUGS, RARE } from '../simulation/planted-bugs.js';

describe('the simulation', function () {
  this.timeout(1_200_000);

  // `npm run simulate -- --planted` looks for the rare ones too.
  for (const bug of PLANTED_BUGS.filter(({ name }) => !RARE.test(name))) {
    it(`finds ${bug.name}`, async () => {
      const { stdout, stderr } = await simulate({ runs: 2000 }, bug);
      expect(stdout, stdout + stderr).to.match(
        /^Seed \d+ broke the promise "(?!no program crashes)/,
      );
    });
  }
});
