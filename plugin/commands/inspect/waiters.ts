import { unlessForbidden } from '../../../shared/kube/retry.js';
import { LOCK_LABEL, TICKET_LABEL } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { lockLabelValue } from '../../../shared/lock/rules/slots.js';
import { queueOf } from '../../../shared/lock/rules/tickets.js';
import type { LeaseInformer, Leases } from '../../../shared/store/client.js';
import type { Now } from '../../../shared/time/now.js';
import { LIST_RESYNC_MS } from './changes.js';

/** How many wait for each lock, from one list of all the tickets. */
export class WaiterCounts {
  readonly #tickets: LeaseInformer;
  #isAllowed = false;
  /** By namespace and lock, as of one moment. */
  #tally: { readonly now: Now; readonly counts: Map<string, number> } | undefined;

  constructor(leases: Leases) {
    this.#tickets = leases.informer({ labelSelector: TICKET_LABEL, resyncMs: LIST_RESYNC_MS });
  }

  /** Reads the tickets. With a signal, it follows them until that aborts. */
  async load(signal?: AbortSignal): Promise<void> {
    const isRead = await this.#tickets.refresh().then(() => true, unlessForbidden);
    this.#isAllowed = isRead === true;
    if (isRead && signal) void this.#tickets.run(signal);
  }

  /** Undefined if the caller may not list Leases. */
  of({ metadata: { name, namespace } }: Lease, now: Now): number | undefined {
    if (!this.#isAllowed) return undefined;
    if (this.#tally?.now !== now) {
      const counts = new Map<string, number>();
      for (const { lease } of queueOf(this.#tickets.values(), now)) {
        const lock = `${lease.metadata.namespace}/${lease.metadata.labels?.[LOCK_LABEL]}`;
        counts.set(lock, (counts.get(lock) ?? 0) + 1);
      }
      this.#tally = { now, counts };
    }
    return this.#tally.counts.get(`${namespace}/${lockLabelValue(name)}`) ?? 0;
  }
}
