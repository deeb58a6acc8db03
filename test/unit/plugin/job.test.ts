import { expect } from 'chai';
import { jobOf, otherJobOf } from '../../../plugin/commands/lock/job.js';

/** Each process as `PID:PARENT:GROUP`, or with `:STARTED` if its pid was used again. */
const table = (text: string) =>
  text.split(' ').map((word) => {
    const [pid, parent, group, started = 0] = word.split(':').map(Number);
    return { pid, parent, group, session: group, started };
  });

describe('whose job a hold under the default holder is', () => {
  // Init, a runner (2), its step (3), and `acquire` (4). The caller is 9.
  const job = jobOf(4, table('1:0:1 2:1:2 3:2:3 4:3:3'));
  const cases = [
    ['the same script', '2:1:2 3:2:3 9:3:3', undefined],
    ['a script that it calls', '2:1:2 3:2:3 5:3:3 9:5:3', undefined],
    ['the next step of the same runner', '2:1:2 5:2:5 9:5:5', undefined],
    ['a child that the script left behind', '2:1:2 5:1:3 9:5:3', undefined],
    ['anyone, once the runner has ended', '2:1:2:77 5:1:5 9:5:5', undefined],
    ['a script that runs beside it', '2:1:2 3:2:3 5:2:5 9:5:5', 3],
    ['another runner, between two steps', '2:1:2 5:1:5 9:5:5', 2],
  ] as const;
  for (const [caller, processes, other] of cases) {
    it(`${other ? 'refuses' : 'allows'} ${caller}`, () => {
      expect(otherJobOf(job, 9, table(`1:0:1 ${processes}`))).to.equal(other);
    });
  }
});
