// "Too many requests" is a prompt answer, so whatever its Retry-After, a client with a deadline is
// free to try again. It must, if the API server would have let it through for half of its time.

import { seconds } from '../faults.js';
import type { Process } from '../process.js';
import type { World } from '../world.js';
import type { Checker } from './checker.js';

/** A pause between two attempts, and a read and a write across the slowest link. */
const SHORTEST_CHANCE_MS = 2000;

/** Whether nothing kept it from renewing between these times, but a 429 early on. */
export function couldRenew(client: Process, fromMs: number, toMs: number) {
  const chanceMs = Math.max((toMs - fromMs) / 2, SHORTEST_CHANCE_MS);
  const troubledMs = Math.max(client.troubledUntilMs, client.frozenUntilMs);
  return troubledMs < fromMs && client.throttledMs < toMs - chanceMs;
}

/** For locks. reaping.ts asks the same of heartbeats. */
export class ThrottlingChecker implements Checker {
  /** When each sent its last write that was answered. */
  readonly #renewedMs = new WeakMap<Process, number>();
  /** Those that could have renewed when their CMD was told to stop. */
  readonly #able = new WeakMap<Process, string>();

  constructor(private readonly world: World) {}

  onAnswer(process: Process, sentMs: number) {
    this.#renewedMs.set(process, sentMs);
  }

  onStopping(process: Process) {
    const renewedMs = this.#renewedMs.get(process)!;
    if (couldRenew(process, renewedMs, this.world.nowMs))
      this.#able.set(process, `it was last throttled at ${seconds(process.throttledMs)}`);
  }

  onSay(process: Process, text: string) {
    const { name, subject, throttledMs } = process;
    const why = this.#able.get(process);
    if (why && throttledMs >= this.#renewedMs.get(process)! && text.includes('renewed in time'))
      this.world.fail('throttling costs no lock', subject, `${name} lost it, though ${why}`);
  }
}
