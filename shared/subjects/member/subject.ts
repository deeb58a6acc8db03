// A member: a Lease that is held in a name, and only says that its holder is alive. Nothing is armed,
// and to remove it is to delete the Lease. It becomes an owner once it adopts an object.

import { firstBeat, type Beat, type Written } from '../../heartbeat/beat.js';
import { CLEAN_UP, type Exit, type ExitResult } from '../../heartbeat/exit.js';
import { lost, whileRenewing, type HeartbeatLoop } from '../../heartbeat/loop.js';
import type { Terms } from '../../heartbeat/rules/terms.js';
import type { Subject } from '../../heartbeat/subject.js';
import { findObject } from '../../kube/discovery.js';
import { hasStatus } from '../../kube/errors.js';
import type { Call } from '../../kube/http/transport.js';
import { withLabels, withMetadata, type OwnerReference } from '../../kube/objects.js';
import { isShared, whyRefused } from '../../lease/guards.js';
import { isKind, isUsedAsLock, newLease } from '../../lease/kind.js';
import { DEFAULT_TTL_SECONDS, GC_LABEL } from '../../lease/labels.js';
import { blankLease, type Lease } from '../../lease/lease.js';
import { holderOf, isFree } from '../../lease/state.js';
import { taken } from '../../lease/transitions.js';
import { renewedHold } from '../../lock/rules/hold.js';
import type { Client } from '../../store/client.js';
import { recordDeletion } from '../../store/deletion-event.js';
import { checkAllowed } from '../../store/errors.js';
import { quote } from '../../text/input-error.js';
import { releaseMarked } from '../objects/marked.js';
import { owning } from '../owner/rules/ownership.js';
import { checkOtherSlots, endHold, isNeededAsLock, takeOver } from './lock.js';

export interface MemberOptions {
  /** By default the Lease's own name. */
  readonly holder?: string | undefined;
  /** With no `holder`, a lock that is held in this name is the caller's, and is renewed. */
  readonly lockHolder?: string | undefined;
  /** Kubernetes deletes the Lease with this object. */
  readonly owner?: OwnerReference | undefined;
  /** Another process may give it dependents, so its deletion is worth a watch. */
  readonly watch?: boolean | undefined;
}

/** Whether it can be deleted while it is held: it is ours, and nothing counts on it as a lock. */
function isOnlyHeartbeat(lease: Lease): boolean {
  if (whyRefused(lease, 'remove')) return false;
  const isOffered = lease.metadata.labels?.[GC_LABEL] === 'true';
  return isKind(lease, 'pod', 'owner') || (isOffered && !isNeededAsLock(lease));
}

export class MemberSubject implements Subject {
  #owner: OwnerReference | undefined;
  /** If the caller dies before it can remove the Lease, the server may. The first write decides. */
  #isOffered = false;
  /** Once it owns objects, only this very Lease will do: a new one would not bring them back. */
  #ownerUid: string | undefined;

  constructor(
    protected readonly client: Client,
    readonly terms: Terms,
    private readonly options: MemberOptions = {},
  ) {
    this.#owner = options.owner;
  }

  async begin(call: Call): Promise<Written> {
    const first = await firstBeat(this.client, this, call);
    await checkOtherSlots(this.client, this.terms, first.lease, first.created, call);
    return first;
  }

  async next(beat: Beat): Promise<Lease> {
    const held = await (beat.last ? this.#renewal(beat, beat.last.lease) : this.#first(beat));
    const labels = { ...this.terms.labels, ...(this.#isOffered && { [GC_LABEL]: 'true' }) };
    const labelled = withLabels(held, labels);
    const lease = isKind(held, 'owner') ? owning(labelled, []) : labelled;
    if (!this.#owner || lease.metadata.ownerReferences?.length || isUsedAsLock(lease)) return lease;
    return withMetadata(lease, { ownerReferences: [this.#owner] });
  }

  watch(loop: HeartbeatLoop): void {
    if (!this.options.watch) return;
    const view = (lease: Lease): string | undefined =>
      isKind(lease, 'owner') ? lease.metadata.uid : '';
    loop.watch(this.client.leases(this.terms.namespace), loop.lease, view, (uid, previous) => {
      if (previous) void loop.keepAlive.renewNow();
      else if (uid) this.#ownerUid = uid;
    });
  }

  async remove(exit: Exit): Promise<ExitResult> {
    const { client } = this;
    const leases = client.leases(this.terms.namespace);
    let notes: string[] | undefined;
    const departure = await exit.dispose(async (lease) => {
      if (!isOnlyHeartbeat(lease)) return endHold(leases, lease);
      // Once is enough: whoever adopts meanwhile reads the marks itself.
      notes ??= await whileRenewing(client, lease, () => releaseMarked(client, lease));
      await leases.delete(lease, CLEAN_UP);
      return 'deleted';
    });
    notes ??= [];
    if (departure === 'deleted' && isKind(exit.lease, 'owner'))
      notes.push(...(await recordDeletion(client, exit.lease, 'heartbeat --rm')));
    return { departure, notes };
  }

  async #first({ seen, ttlSeconds, call }: Beat): Promise<Lease> {
    const { client, terms, options } = this;
    const { namespace, name } = terms;
    const current = seen?.lease;
    checkAllowed(current ?? blankLease(namespace, name), 'beat', terms.force);
    const isOurs =
      !current || (isKind(current, 'member', 'owner') && !whyRefused(current, 'remove'));
    this.#isOffered = Boolean(terms.remove) && isOurs;
    const held = current && holderOf(current);
    const holder = options.holder ?? (held && held === options.lockHolder ? held : name);
    if (seen && held !== holder && !isKind(seen.lease, 'pod')) {
      // The ttl that is stored was another hold's.
      const spec = { holder, ttlSeconds: terms.ttlSeconds ?? DEFAULT_TTL_SECONDS };
      return takeOver(client, terms, seen, spec, call);
    }
    const lease = this.#renewedOrNew(current, holder, ttlSeconds);
    await checkOtherSlots(client, terms, lease, !current, call);
    return lease;
  }

  async #renewal({ seen, ttlSeconds, call }: Beat, last: Lease): Promise<Lease> {
    const { name, force } = this.terms;
    const current = seen?.lease;
    if (isKind(last, 'owner')) this.#ownerUid = last.metadata.uid;
    const isGone = current?.metadata.uid !== this.#ownerUid || current?.metadata.deletionTimestamp;
    if (this.#ownerUid && isGone)
      throw lost(`lease ${name} was deleted, and whatever it owned goes with it`);
    if (!current) await this.#checkMayMakeAgain(last, call);
    else if (holderOf(current) === holderOf(last) || isKind(current, 'pod'))
      checkAllowed(current, 'beat', force);
    else if (isFree(current)) throw lost(`lease ${name} was released`);
    else throw lost(`lease ${name} is now held by ${quote(holderOf(current))}`);
    return this.#renewedOrNew(current, holderOf(last) || name, ttlSeconds);
  }

  #renewedOrNew(
    current: Lease | undefined,
    holder: string,
    ttlSeconds = DEFAULT_TTL_SECONDS,
  ): Lease {
    const { namespace, name } = this.terms;
    const { wallMs } = this.client.now();
    if (current) return renewedHold(current, wallMs, ttlSeconds);
    return taken(newLease('member', namespace, name), { holder, ttlSeconds }, wallMs);
  }

  async #checkMayMakeAgain(last: Lease, call: Call): Promise<void> {
    // Others may have held a lock while it was gone, so it is not ours to make again.
    if (isKind(last, 'lock') && !isShared(last)) throw lost(`lease ${this.terms.name} was deleted`);
    if (!this.#owner) return;
    // Made again under an owner that is gone, the Lease would be collected at once, for ever.
    const { apiVersion, kind, name } = this.#owner;
    const [version, group = ''] = apiVersion.split('/').reverse();
    try {
      const type = `${kind}.${version}.${group}`;
      const { metadata } = await findObject(this.client, this.terms.namespace, type, name, call);
      this.#owner = { ...this.#owner, uid: metadata.uid ?? '' };
    } catch (error) {
      // A 404 that names no kind is from discovery, which is incomplete while an API server starts.
      if (!hasStatus(error, 404) || error.kind === undefined) throw error;
      throw lost(`the Lease's owner, ${kind} ${name}, is gone`);
    }
  }
}
