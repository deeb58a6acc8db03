import { systemClock } from '../../shared/time/clock.js';
import type { ProcessTree } from './process-tree.js';
import type { Deadline } from './protocol.js';

/** A process may fork between the look and the kill, so the kill is repeated. */
const KILL_AGAIN_MS = 20;

/** Ends a process tree by a deadline: SIGTERM first, then SIGKILL. */
export class Enforcer {
  #deadline: Deadline | undefined;
  #stopping = false;
  #cancel = (): void => undefined;

  constructor(
    private readonly tree: ProcessTree,
    private readonly graceMs: number,
  ) {}

  /** The time to stop has passed, whether or not our timer has had its turn. */
  get overdue(): boolean {
    return systemClock.monotonicMs() >= (this.#deadline?.stopAtMs ?? Infinity);
  }

  /** Once stopping has begun, a later deadline does not cancel it. */
  setDeadline(deadline: Deadline | undefined): void {
    if (this.#stopping || !deadline) return;
    this.#deadline = deadline;
    this.#cancel();
    this.#cancel = systemClock.after(deadline.stopAtMs - systemClock.monotonicMs(), () =>
      this.stop(),
    );
  }

  /** The lock is lost, or soon will be, so nothing that CMD started may stay. */
  stop(): void {
    this.tree.includeDaemons();
    this.stopLeftovers();
  }

  /** CMD has ended under the lock, so its daemons may stay. */
  stopLeftovers(): void {
    if (this.#stopping) return;
    this.#stopping = true;
    this.#cancel();
    const leftMs = (this.#deadline?.killAtMs ?? Infinity) - systemClock.monotonicMs();
    if (leftMs <= 0) return this.#kill();
    this.#cancel = systemClock.after(Math.min(this.graceMs, leftMs), () => this.#kill());
    this.tree.signal('SIGTERM');
  }

  killNow(): void {
    this.tree.includeDaemons();
    this.#stopping = true;
    this.#cancel();
    this.#kill();
  }

  /** The process tree has ended. */
  finish(): void {
    this.#cancel();
  }

  #kill(): void {
    this.tree.signal('SIGKILL');
    this.#cancel = systemClock.after(KILL_AGAIN_MS, () => this.#kill());
  }
}
