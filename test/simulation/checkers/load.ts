// An overload must not sustain itself: once its cause has gone, the API server gets no more requests
// than it did before, and has none waiting.

import type { Front } from '../../virtual/front.js';
import { seconds } from '../faults.js';
import { ALL, type World } from '../world.js';
import type { Checker } from './checker.js';

/** Renewals do not fall evenly into a window, and watches are opened again now and then. */
const TOLERANCE = 1.35;

export class LoadChecker implements Checker {
  constructor(private readonly world: World) {}

  /** Call it as a fault begins. The window before is the usual load, and the fault gets one to drain. */
  expectToDrain(front: Front, faultMs: number, windowMs: number) {
    const { world } = this;
    const usual = front.arrivalsSince(world.nowMs - windowMs);
    world.clock.after(faultMs + 2 * windowMs, () => {
      const count = front.arrivalsSince(world.nowMs - windowMs);
      if (count <= TOLERANCE * usual && front.waiting < usual / 2) return world.count('drains');
      const load = `${count} requests came in ${seconds(windowMs)}, against ${usual} before the fault`;
      world.fail('the load drains', ALL, `${load}, and ${front.waiting} are waiting`);
    });
  }
}
