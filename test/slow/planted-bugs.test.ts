import { expect } from 'chai';
import { PLANTED_BUGS, RARE } from '../simulation/planted-bugs.js';
import { searchFor } from '../simulation/search.js';

describe('the simulation', function () {
  this.timeout(1_200_000);

  // `npm run simulate -- --planted` looks for the rare ones too.
  for (const bug of PLANTED_BUGS.filter(({ name }) => !RARE.test(name))) {
    it(`finds ${bug.name}`, async () => {
      const { found, report } = await searchFor(bug, { runs: 2000 });
      expect(found, report).to.be.a('string');
    });
  }
});
