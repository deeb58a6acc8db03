import fc from 'fast-check';

/** These end the victim's tenure. */
const FATAL = ['sigkill', 'sigstop', 'stalled-link', 'watchdog-killed', 'break'] as const;
/** The victim may well ride these out, and nobody may take the lock from it meanwhile. */
const SURVIVABLE = ['lost-reply', 'wrong-clock', 'api-restart', 'dead-waiter'] as const;
export const FAULTS = [...FATAL, ...SURVIVABLE];
export const MANNERS = ['plain', 'ignores-sigterm', 'children'] as const;

export interface Round {
  fault: (typeof FAULTS)[number];
  manner: (typeof MANNERS)[number];
  /** From the moment that all contenders wait. It moves the fault around the renewal cycle. */
  delayMs: number;
}

/** The same seed gives the same rounds. Each fault comes once in a cycle, in shuffled order. */
export function scheduleFrom(seed: number, count: number): Round[] {
  const whole = { minLength: FAULTS.length };
  const cycles = fc.sample(fc.shuffledSubarray(FAULTS, whole), {
    seed,
    numRuns: count,
    unbiased: true,
  });
  const delays = fc.sample(fc.nat(1200), { seed, numRuns: count, unbiased: true });
  return cycles
    .flatMap((faults, cycle) =>
      faults.map((fault) => ({
        fault,
        // In three cycles, each fault meets each manner of command.
        manner: MANNERS[(Math.abs(seed) + cycle + FAULTS.indexOf(fault)) % MANNERS.length],
      })),
    )
    .slice(0, count)
    .map((round, index) => ({ ...round, delayMs: delays[index] }));
}
