import { Lane, type Setting } from './lane.js';
import { needsOneSlot, SERVER_FAULTS, type Round } from './schedule.js';

export interface Campaign extends Setting {
  /** One lock each, played side by side. */
  slotsOfLanes: number[];
  onRound?: (round: Round) => void;
}

export async function runCampaign(rounds: Round[], campaign: Campaign) {
  const lanes = campaign.slotsOfLanes.map(
    (slots, index) => new Lane(`lock${index}`, slots, campaign),
  );
  const play = async (lane: Lane, round: Round) => {
    await lane.play(round);
    campaign.onRound?.(round);
  };
  const isLocal = ({ fault }: Round) => !SERVER_FAULTS.some((name) => name === fault);
  const fits = (lane: Lane, round: Round) => lane.slots === 1 || !needsOneSlot(round);
  const local = rounds.filter(isLocal);
  await Promise.all(
    lanes.map(async (lane) => {
      for (let index; (index = local.findIndex((round) => fits(lane, round))) >= 0;)
        await play(lane, local.splice(index, 1)[0]);
    }),
  );
  // These strike every lock, and a contender that starts with no server up rightly fails at once.
  for (const [index, round] of rounds.filter((round) => !isLocal(round)).entries()) {
    const fitting = lanes.filter((lane) => fits(lane, round));
    await play(fitting[index % fitting.length], round);
  }
  const verdicts = lanes.map((lane) => lane.verdict());
  return {
    acquisitions: verdicts.reduce((sum, { acquisitions }) => sum + acquisitions, 0),
    overlaps: verdicts.flatMap(({ overlaps }) => overlaps),
    disorders: verdicts.flatMap(({ disorders }) => disorders),
    losses: lanes.flatMap(({ losses }) => losses),
    surprises: lanes.flatMap(({ surprises }) => surprises),
    deadWaiterDelaysMs: lanes.flatMap(({ deadWaiterDelaysMs }) => deadWaiterDelaysMs),
  };
}
