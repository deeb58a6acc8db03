import fc from 'fast-check';

/** These cost the victim its lock. */
export const FATAL = [
  'sigkill',
  'sigstop',
  'stalled-link',
  'watchdog-killed',
  'break',
  'dead-waiter',
  'released',
] as const;
/** The victim may well ride these out, and nobody may take the lock from it meanwhile. */
const SURVIVABLE = ['lost-reply', 'wrong-clock'] as const;
/** One of the two API servers is healthy all along, so nobody may lose a lock. */
export const FAILOVERS = ['server-killed', 'server-hung', 'servers-rolled'] as const;
/** These strike every lock at once. `api-restart` takes both servers down together. */
export const SERVER_FAULTS = ['api-restart', ...FAILOVERS] as const;
export const FAULTS = [...FATAL, ...SURVIVABLE, ...SERVER_FAULTS];
export const MANNERS = ['plain', 'ignores-sigterm', 'children'] as const;

/** How the lock is held. A step runs under `--reentrant`. With `next`, one waiter jumps the queue. */
export const WAYS = ['plain', 'step-of-run', 'once', 'next', 'step-of-acquire', 'rm'] as const;
/** These faults are about one way. */
const WAY_OF_FAULT = { released: 'step-of-acquire', 'dead-waiter': 'plain' } as const;

export function needsOneSlot({ way }: Round) {
  return way === 'once' || way === 'next' || way === 'step-of-acquire';
}

export interface Round {
  fault: (typeof FAULTS)[number];
  manner: (typeof MANNERS)[number];
  way?: (typeof WAYS)[number];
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
        way:
          WAY_OF_FAULT[fault] ??
          WAYS[
            (Math.abs(seed) + cycle + Math.floor(cycle / WAYS.length) + FAULTS.indexOf(fault)) %
              WAYS.length
          ],
      })),
    )
    .slice(0, count)
    .map((round, index) => ({ ...round, delayMs: delays[index] }));
}
