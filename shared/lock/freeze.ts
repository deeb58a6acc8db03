// A freeze is a hold that `acquire --next` took. It excludes the locks of all its keys, which are
// other Leases, so no one conditional write can decide between them. Each side writes its own Lease
// and then reads the other's, so at least one of them sees the other, and withdraws.
//
// A hold that has expired can still be renewed by its holder. So whoever goes past one ends it first.

import type { Call } from '../kube/http/transport.js';
import { unlessForbidden } from '../kube/retry.js';
import { isCollectable } from '../lease/garbage.js';
import { whyRefused } from '../lease/guards.js';
import { GC_LABEL, KEY_OF_LABEL, NEXT_LABEL } from '../lease/labels.js';
import { isExclusive, type Lease } from '../lease/lease.js';
import { holderOf, isFree, type ObservedLease } from '../lease/state.js';
import type { LeaseInformer, LeaseInformerOptions, Leases } from '../store/client.js';
import { enclosingHoldOf, type EnclosingHold } from './enclosing.js';
import { keyOriginOf, type KeyOrigin } from './key.js';
import { expired } from './rules/hold.js';
import { lockLabelValue, slotsAndTicketsSelector } from './rules/slots.js';

export interface FreezeSide {
  readonly name: string;
  /** For a key: the lock whose freeze covers it. */
  readonly parent?: string | undefined;
  /** Without a parent, the caller freezes lock `name`. */
  readonly next?: boolean | undefined;
  /** Holds in this name are the caller's own, and are not in its way. */
  readonly holder?: string | undefined;
  readonly enclosing?: readonly EnclosingHold[] | undefined;
}

function keysSelector(lock: string): string {
  return `${KEY_OF_LABEL}=${lockLabelValue(lock)}`;
}

/** The other side of a freeze, as last seen. For a caller that is on neither side, it reads nothing. */
export class FreezeCache {
  /** For a key, its parent. For a freeze, its keys. */
  #holds: LeaseInformer | undefined;
  #tickets: LeaseInformer | undefined;
  readonly #watched = new Set<LeaseInformer>();
  /** Whether the caller holds another key already. A freeze waits for that, so we cannot wait for it. */
  #isInside: boolean | undefined;
  #origin: KeyOrigin | undefined;

  constructor(
    private readonly leases: Leases,
    private side: FreezeSide,
    private readonly handlers: LeaseInformerOptions,
  ) {
    this.#open();
  }

  #open(): void {
    const { leases, handlers } = this;
    const { name, parent, next } = this.side;
    if (parent) {
      const labelSelector = `${slotsAndTicketsSelector(parent)},${NEXT_LABEL}`;
      this.#holds = leases.informer({ ...handlers, name: parent });
      this.#tickets = leases.informer({ ...handlers, labelSelector });
    } else if (next) {
      this.#holds = leases.informer({ ...handlers, labelSelector: keysSelector(name) });
    }
  }

  /** Set if the caller has named a key's Lease itself, in place of its lock and the key. */
  get origin(): KeyOrigin | undefined {
    return this.#origin;
  }

  /** Call this with the caller's own Lease before judging it. If that is a key's, its freeze counts from now on. */
  async recognise(own: Lease, call?: Call): Promise<void> {
    if (this.side.parent) return;
    this.#origin = keyOriginOf(own);
    if (!this.#origin) return;
    this.side = { ...this.side, ...this.#origin };
    this.#open();
    await this.refresh(call);
  }

  /** The caller freezes a lock, and its role hides the keys. */
  get areKeysHidden(): boolean {
    return !this.side.parent && this.#holds?.isSynced === false;
  }

  /** The holds that exclude the caller's, whether they have expired or not. */
  holds(): ObservedLease[] {
    const { parent, holder } = this.side;
    return (this.#holds?.values() ?? []).filter(({ lease }) => {
      const isLock = !whyRefused(lease, 'take', true) && (!parent || isExclusive(lease));
      return isLock && !isFree(lease) && holderOf(lease) !== holder;
    });
  }

  /** Of the freezes that wait, and that the caller must let go first. */
  async tickets(call: Call): Promise<ObservedLease[]> {
    const { parent = '', holder, enclosing } = this.side;
    const tickets = this.#tickets?.values() ?? [];
    if (tickets.length === 0 || (!holder && !enclosing?.length)) return tickets;
    this.#isInside ??= (
      await this.leases.list({ labelSelector: keysSelector(parent) }, call)
    ).items.some((lease) => holderOf(lease) === holder || enclosingHoldOf(lease, enclosing));
    return this.#isInside ? [] : tickets;
  }

  async refresh(call?: Call): Promise<void> {
    await Promise.all([
      this.refreshHolds(call),
      this.#tickets?.refresh(call).catch(unlessForbidden),
    ]);
  }

  async refreshHolds(call?: Call): Promise<void> {
    await this.#holds?.refresh(call).catch(unlessForbidden);
  }

  /** Keeps what could be read up to date from now on. */
  watch(signal: AbortSignal): void {
    for (const informer of [this.#holds, this.#tickets]) {
      if (!informer?.isSynced || this.#watched.has(informer)) continue;
      this.#watched.add(informer);
      void informer.run(signal);
    }
  }

  /** Ends a hold that is proven expired. It fails with a conflict if the hold was renewed. */
  async end({ lease }: ObservedLease, call: Call): Promise<void> {
    const { leases } = this;
    // The server collects what `--rm` left behind only while it is held.
    const isLitter = lease.metadata.labels?.[GC_LABEL] === 'true' && isCollectable(lease);
    if (isLitter && (await leases.delete(lease, call).then(() => true, unlessForbidden))) return;
    await leases.save(expired(lease, leases.client.now().wallMs), call);
  }
}
