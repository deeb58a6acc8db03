// A subject is what a heartbeat keeps alive. shared/subjects/ has a folder for each kind.

import type { Call } from '../kube/http/transport.js';
import type { KubeObject } from '../kube/objects.js';
import type { Lease } from '../lease/lease.js';
import type { LeaseWriter, Written } from './beat.js';
import type { Exit, ExitResult } from './exit.js';
import type { HeartbeatLoop } from './loop.js';

/** A session calls these in order. */
export interface Subject extends LeaseWriter {
  /** As kubectl names it, such as `pod/web`. Absent if the Lease is all that there is. */
  readonly title?: string;
  /** What its first write did, where that is more than to create or renew a Lease. */
  readonly outcome?: 'created' | 'armed' | undefined;
  /** Makes the first write, with whatever has to come before it. `interrupted` ends a wait, but no write. */
  begin(call: Call, interrupted?: AbortSignal): Promise<Written>;
  /**
   * Sets the subject to be deleted when the Lease expires, and returns it if it now is. Call this
   * after writing the Lease. Otherwise an old, expired Lease could get the subject deleted.
   */
  arm?(first: Written, interrupted?: AbortSignal): Promise<KubeObject | undefined>;
  /** Whether a start that failed with this should be made again from `begin`. */
  isRace?(error: unknown): boolean;
  /** After a start has failed for good, takes back what it made. It never rejects. */
  undo?(): Promise<void>;
  /** Arms again what was undone by accident, and never what was kept. */
  rearm?(first: Lease): Promise<void>;
  /** Changes the subject after a renewal, so that a deletion which is under way fails. */
  note?(lease: Lease): Promise<void>;
  /** A watch shows that `rearm` has nothing to do, which saves its reads until the end. */
  readonly looksArmed?: boolean;
  /** Has the loop end when there is nothing left to keep alive. */
  watch(loop: HeartbeatLoop): void;
  /** Deletes the subject, if this client is the last one out. */
  remove(exit: Exit): Promise<ExitResult>;
}

/** How a subject tells its caller of what does not stop it. */
export interface Listener {
  readonly onWait: (text: string) => void;
  readonly onWarning: (text: string) => void;
}
