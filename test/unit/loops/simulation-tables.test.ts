// The simulation's tables follow the source. These say at once which line a change has outdated.

import { expect } from 'chai';
import { COMMANDS } from '../../../plugin/commands/index.js';
import { entryFor, FLAGS, VERBS } from '../../simulation/workloads/vocabulary.js';

const HINT = 'add a line to test/simulation/workloads/vocabulary.ts';

describe("the simulation's vocabulary", () => {
  const flags = COMMANDS.filter(({ name }) => typeof VERBS[name] === 'object').flatMap(
    ({ name: verb, flags }) => Object.entries(flags).map(([name, flag]) => ({ verb, name, flag })),
  );

  it('draws every verb, or says why not', () => {
    expect(Object.keys(VERBS), HINT).to.have.members(COMMANDS.map(({ name }) => name));
  });

  it('draws every flag of those verbs, or says why not', () => {
    const missing = flags.filter(({ verb, name }) => !entryFor(verb, name));
    expect(
      missing.map(({ verb, name }) => `${verb} --${name}`),
      HINT,
    ).to.eql([]);
  });

  it('names no flag that is gone', () => {
    const known = flags.flatMap(({ verb, name }) => [name, `${verb} --${name}`]);
    expect(Object.keys(FLAGS).filter((key) => !known.includes(key))).to.eql([]);
  });

  it('gives each flag only values that it takes', () => {
    for (const { verb, name, flag } of flags) {
      const entry = entryFor(verb, name);
      if (typeof entry !== 'object') continue;
      for (const value of entry.values.length > 0 ? entry.values : [flag.bare!]) {
        const text = value?.replace(/NAME|OTHER/, 'red');
        expect(text, `${verb} --${name} needs a value`).to.be.a('string');
        expect(() => flag.parse([text]), `${verb} --${name}=${text}`).not.to.throw();
      }
    }
  });
});
