import { expect } from 'chai';
import { leases, makeLease, makePod, sleep, until } from '../support/index.js';

const WRITERS = 4;
const PAUSE_MS = 40;

/** Creates Leases for pods, without a break, from before `disruption` until after it. */
export async function expectEveryLeaseStamped(disruption: () => Promise<unknown>) {
  const tally = { stamped: 0, unstamped: 0, failures: [] as string[] };
  let going = true;
  const write = async (name: string) => {
    await makePod(name, {}, { schedulerName: 'none' });
    for (; going; await sleep(PAUSE_MS)) {
      try {
        // The reply to the create itself: a late stamp by the reaper would not count.
        const lease = await makeLease(name);
        tally[lease.metadata.ownerReferences ? 'stamped' : 'unstamped']++;
        await leases().delete(lease);
      } catch (error) {
        tally.failures.push(String(error));
      }
    }
  };
  const writers = Array.from({ length: WRITERS }, (_, index) => write(`pod-${index}`));
  const untilMore = (count: number) => {
    const goal = tally.stamped + count;
    return until(() => tally.stamped >= goal, { what: `${count} more stamped Leases` });
  };
  try {
    await untilMore(50);
    await disruption();
    await untilMore(150);
  } finally {
    going = false;
    await Promise.all(writers);
  }
  console.log(
    `      ${tally.stamped} stamped, ${tally.unstamped} not, ${tally.failures.length} errors`,
  );
  expect(tally).to.deep.include({ unstamped: 0, failures: [] });
}
