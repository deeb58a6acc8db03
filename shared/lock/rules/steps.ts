// A step is a command that runs under a hold which it did not take, as `run --reentrant` does. It
// is listed in the Lease while it runs. Until the list is empty, nobody shortens the Lease below a
// step's ttl, and a release leaves a placeholder. So the step can stop before the lock passes on.

import { jsonAnnotation, withAnnotation } from '../../kube/objects.js';
import { STEPS_ANNOTATION } from '../../lease/labels.js';
import { holdNote, type Lease } from '../../lease/lease.js';

/** A step that was killed stays in the list until the hold ends. */
export const MAX_STEPS = 100;

/** Each step's ttl in seconds, by the step's id. */
export type Steps = ReadonlyMap<string, number>;

/** The list names its hold, since a program that knows nothing of steps leaves it behind. */
export function stepsOf(lease: Lease): Steps {
  const stored = jsonAnnotation(lease, STEPS_ANNOTATION) ?? {};
  const { hold, steps } = stored as { hold?: unknown; steps?: unknown };
  if (hold !== holdNote(lease.spec)) return new Map();
  const isTtl = (value: unknown): boolean => value === (Number(value) | 0) && Number(value) > 0;
  return new Map(
    Object.entries(steps ?? {}).filter((step): step is [string, number] => isTtl(step[1])),
  );
}

export function withSteps(lease: Lease, steps: Steps): Lease {
  const stored = { hold: holdNote(lease.spec), steps: Object.fromEntries(steps) };
  return withAnnotation(
    lease,
    STEPS_ANNOTATION,
    steps.size > 0 ? JSON.stringify(stored) : undefined,
  );
}

/** How long after its last renewal a step may still be running. 0 if there is none. */
export function longestStepSeconds(lease: Lease): number {
  return [...stepsOf(lease).values()].reduce((most, seconds) => Math.max(most, seconds), 0);
}

/** Lengthens a hold that is shorter than the ttl of one of its steps. */
export function coveringSteps(lease: Lease): Lease {
  const leaseDurationSeconds = longestStepSeconds(lease);
  const isShort = (lease.spec?.leaseDurationSeconds ?? Infinity) < leaseDurationSeconds;
  return isShort ? { ...lease, spec: { ...lease.spec, leaseDurationSeconds } } : lease;
}
