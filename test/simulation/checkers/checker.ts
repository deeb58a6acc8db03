// A checker holds a run to promises that the docs make. It sees what a user could see: the commands
// typed, what they print, when CMD works, and each write. It imports nothing from the product.

import { MAX_DRIFT } from '../faults.js';
import type { Process } from '../process.js';

export interface Change {
  /** `plural/namespace/name` */
  key: string;
  plural: string;
  before?;
  after?;
  revision: number;
  /** Undefined for Kubernetes' own controllers. Somebody with kubectl is no `sender`. */
  origin?: { sender?: Process; sentMs: number };
}

export interface Checker {
  onChange?(change: Change): void;
  /** A write of the process to a Lease has been answered with success. */
  onAnswer?(process: Process, sentMs: number): void;
  /** CMD starts, with these variables. */
  onWork?(process: Process, env: Record<string, string>): void;
  /** CMD is told to stop, because the lock or the heartbeat is lost. */
  onStopping?(process: Process): void;
  /** `isDone` if it came to its own end, and was not stopped early. */
  onWorkEnd?(process: Process, outcome: { exitCode: number; isDone: boolean }): void;
  /** A line on stderr. */
  onSay?(process: Process, text: string): void;
  onExit?(process: Process, exitCode: number): void;
}

/** The least true time that a fast clock takes to count this much. */
export const atLeast = (ms: number) => ms * (1 - MAX_DRIFT) - 1;
