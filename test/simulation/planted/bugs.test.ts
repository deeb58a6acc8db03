import { readdirSync, readFileSync } from 'node:fs';
import { expect } from 'chai';
import { projectPath } from '../../../scripts/control-plane/project.js';
import { plant, simulate } from '../bundle.js';
import { PLANTED_BUGS } from '../planted-bugs.js';
import { searchFor } from '../search.js';

describe('the simulation', function () {
  this.timeout(1_200_000);

  it('finds no broken promise in a fixed set of seeds, with no bug planted', async () => {
    const { code, stdout, stderr } = await simulate({ seed: 1, runs: 60 });
    expect(code, stdout + stderr).to.equal(0);
    for (const work of ['acquisitions', 'pods reaped', 'Namespaces reaped', 'forecasts'])
      expect(stdout).to.match(new RegExp(`^Work: .*${work} [1-9]`, 'm'));
  });

  it('has the text that each planted bug replaces', () => {
    for (const bug of PLANTED_BUGS) expect(plant(bug).size, bug.name).to.be.above(0);
  });

  // A bug that names a promise is found only by that one, so it tries the checker that makes it.
  it('has a planted bug for each checker', () => {
    const folder = projectPath('test/simulation/checkers');
    const checkers = readdirSync(folder)
      .map((file) => ({ file, text: readFileSync(`${folder}/${file}`, 'utf8') }))
      .filter(({ text }) => /\.fail\(/.test(text));
    expect(checkers).to.have.length.above(10);
    const tried = PLANTED_BUGS.flatMap(({ promise }) => {
      const makers = checkers.filter(({ text }) => text.includes(`'${promise}'`));
      return makers.length === 1 ? makers : [];
    });
    const untried = checkers.filter((checker) => !tried.includes(checker));
    const hint = 'plant a bug, and name a promise of this checker alone in PROMISES';
    expect(
      untried.map(({ file }) => file),
      hint,
    ).to.eql([]);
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

  for (const bug of PLANTED_BUGS) {
    it(`finds ${bug.name}`, async () => {
      const { found, report } = await searchFor(bug, { runs: 2000 });
      expect(found, report).to.be.a('string');
    });
  }
});
