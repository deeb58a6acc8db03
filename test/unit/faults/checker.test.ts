import { expect } from 'chai';
import { check } from '../../faults/checker.js';
import { FAULTS, MANNERS, scheduleFrom } from '../../faults/schedule.js';

describe('the history checker', () => {
  const cases: [string, number, string, number, number][] = [
    ['sections in turn', 1, 'a 0 1,a 0 1,b 0 2', 0, 0],
    ['a line of the old holder after the new one began', 1, 'a 0 1,b 0 2,a 0 1', 1, 0],
    ['a token that repeats', 1, 'a 0 2,b 0 2', 0, 1],
    [
      'tokens that only a big integer tells apart',
      1,
      'a 0 9007199254740993,b 0 9007199254740992',
      0,
      1,
    ],
    ['two holders in two slots', 2, 'a 0 2,b 1 1,a 0 2', 0, 0],
    ['two holders in one of two slots', 2, 'a 0 1,b 0 2,a 0 1', 1, 0],
    ['three holders with two slots', 2, 'a 0 1,b 1 2,c 2 3,a 0 1,b 1 2', 1, 0],
  ];
  for (const [title, slots, lines, overlaps, disorders] of cases) {
    it(`finds ${overlaps} overlaps and ${disorders} tokens out of order in ${title}`, () => {
      const result = check(lines.replaceAll(',', '\n'), slots);
      expect([result.overlaps.length, result.disorders.length]).to.deep.equal([
        overlaps,
        disorders,
      ]);
    });
  }

  it('refuses a history without tokens', () => {
    expect(() => check('a 0 \n', 1)).to.throw('malformed');
  });
});

describe('the fault schedule', () => {
  it('is fixed by its seed', () => {
    expect(scheduleFrom(7, 20))
      .to.deep.equal(scheduleFrom(7, 20))
      .and.not.deep.equal(scheduleFrom(8, 20));
  });

  it('meets each fault with each manner of command', () => {
    const count = FAULTS.length * MANNERS.length;
    expect(
      new Set(scheduleFrom(3, count).map(({ fault, manner }) => fault + manner)).size,
    ).to.equal(count);
  });
});
