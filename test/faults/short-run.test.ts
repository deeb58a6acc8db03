import { expect } from 'chai';
import { PLUGIN, useNamespace, useOwnPlane } from '../support/index.js';
import { runCampaign } from './campaign.js';
import { TTL_SECONDS } from './lane.js';
import { describeOutages } from './outages.js';
import { FAULTS, scheduleFrom, type Round } from './schedule.js';
import { buildWithoutWatchdog } from './without-watchdog.js';

/** For the next waiter to write and to start its command, on a busy machine. */
const HAND_OVER_MS = 2500;

describe('locks under faults', function () {
  this.timeout(300_000);
  const own = useOwnPlane({ apiServers: 2 });
  useNamespace();

  it('never overlap, hand out growing tokens, and outlast the loss of one server, through one of every fault', async () => {
    const rounds = scheduleFrom(1, FAULTS.length);
    const result = await runCampaign(rounds, {
      plane: own.plane,
      plugin: PLUGIN,
      waiters: 2,
      slotsOfLanes: [1, 1, 2],
    });
    expect(result).to.deep.include({ overlaps: [], disorders: [], losses: [], surprises: [] });
    expect(result.acquisitions).to.be.at.least(3 * rounds.length);
    expect(result.deadWaiterDelaysMs).to.have.length(1);
    expect(result.deadWaiterDelaysMs[0]).to.be.below(TTL_SECONDS * 1000 + HAND_OVER_MS);
  });

  it('do overlap without the watchdog, and the checker says so', async () => {
    const rounds: Round[] = [
      { fault: 'sigkill', manner: 'plain', delayMs: 0 },
      { fault: 'sigstop', manner: 'children', delayMs: 0 },
    ];
    const plugin = await buildWithoutWatchdog();
    const { overlaps } = await runCampaign(rounds, {
      plane: own.plane,
      plugin,
      waiters: 1,
      slotsOfLanes: [1, 2],
    });
    expect(overlaps).to.have.length(2);
    expect(overlaps[0]).to.match(/sigkill.waiter0 began beside .*sigkill.victim0/);
    expect(overlaps[1]).to.match(/sigstop.waiter0 began beside .*sigstop.victim0/);
  });

  describeOutages(own);
});
