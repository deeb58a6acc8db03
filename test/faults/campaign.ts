import { Lane, type Setting } from './lane.js';
import type { Round } from './schedule.js';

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
  const local = rounds.filter(({ fault }) => fault !== 'api-restart');
  await Promise.all(
    lanes.map(async (lane) => {
      for (let round; (round = local.shift());) await play(lane, round);
    }),
  );
  // A restart strikes every lock, and a contender that starts during one rightly fails at once.
  for (const [index, round] of rounds.filter(({ fault }) => fault === 'api-restart').entries()) {
    await play(lanes[index % lanes.length], round);
  }
  const verdicts = lanes.map((lane) => lane.verdict());
  return {
    acquisitions: verdicts.reduce((sum, { acquisitions }) => sum + acquisitions, 0),
    overlaps: verdicts.flatMap(({ overlaps }) => overlaps),
    disorders: verdicts.flatMap(({ disorders }) => disorders),
    surprises: lanes.flatMap(({ surprises }) => surprises),
    deadWaiterDelaysMs: lanes.flatMap(({ deadWaiterDelaysMs }) => deadWaiterDelaysMs),
  };
}
