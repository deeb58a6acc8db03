// Renews a Lease for as long as there is something to renew it for. No fault of the API ends it:
// only news that the pod is gone, or that the Lease is no longer ours.

import { findObject } from '../kube/discovery.js';
import { hasStatus } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { Informer } from '../kube/informer.js';
import type { KubeObject, OwnerReference } from '../kube/objects.js';
import { unlessForbidden } from '../kube/retry.js';
import { forbidsStamp } from '../reaping/consent.js';
import { durationMsOf } from '../lease/expiry.js';
import { decideHeartbeat, type HeartbeatSpec, type KnownPod } from './rules/renewal.js';
import type { Lease } from '../lease/lease.js';
import { backingOf, isOwning, isPodBacked } from './rules/stamp.js';
import { firstObserved, holderOf, isFree, isShared } from '../lease/state.js';
import { storedTtlSeconds } from '../lease/transitions.js';
import type { Client, Leases } from '../store/client.js';
import { LeaseError } from '../store/errors.js';
import { checkMayChange } from '../store/guards.js';
import { KeepAlive } from '../store/keep-alive.js';
import { updateLease } from '../store/update.js';
import { quote } from '../text/input-error.js';
import type { Renewal } from './create-or-renew.js';

const ATTEMPT_TIMEOUT_MS = 10_000;
/** A missing Lease also shows that the pod is gone, so this watch need not be restarted often. */
const POD_WATCH_SECONDS = 300;

export interface BeatOptions {
  /** Passed on to the work. */
  readonly signal?: AbortSignal | undefined;
  /** By default a third of the stored duration. */
  readonly intervalMs?: number | undefined;
  /** Watch the Lease, to learn between two beats that it has dependents, or is gone. */
  readonly watch?: boolean | undefined;
  /** Aborts, with a LeaseError, when there is nothing left to renew for. */
  readonly ended?: AbortSignal | undefined;
  /** Whether the caller has made the Lease with this UID an owner. */
  readonly madeOwner?: ((uid: string | undefined) => boolean) | undefined;
  readonly onRenewed?: ((lease: Lease) => void) | undefined;
  readonly onError?: ((error: unknown) => void) | undefined;
}

function lost(why: string): LeaseError {
  return new LeaseError('LOST', why);
}

class HeartbeatLoop {
  readonly keepAlive: KeepAlive;
  readonly #leases: Leases;
  #lease: Lease;
  #pod: KnownPod;
  #owner: OwnerReference | undefined;
  /** The Lease was missing at the last beat too. */
  #vanished = false;
  /** The UID under which the watch saw the Lease own objects. */
  #owningUid: string | undefined;

  constructor(
    private readonly client: Client,
    private readonly spec: HeartbeatSpec,
    private readonly first: Renewal,
    private readonly options: BeatOptions,
  ) {
    this.#leases = client.leases(spec.namespace);
    this.#lease = first.lease;
    this.#owner = spec.owner;
    this.#pod = first.pod?.metadata;
    this.keepAlive = new KeepAlive(client.clock, {
      sentMs: first.sentMs,
      intervalMs: () => this.#intervalMs(),
      timeoutMs: ATTEMPT_TIMEOUT_MS,
      renew: (call) =>
        updateLease(this.#leases, this.#lease, (lease) => this.#write(lease, call), call),
      onError: options.onError,
    });
    if (first.pod) this.#watchPod(first.pod);
    if (options.watch) this.#watchLease();
    const { ended } = options;
    ended?.addEventListener('abort', () => this.keepAlive.lose(ended.reason as LeaseError));
  }

  #watchLease(): void {
    const informer = new Informer(this.#leases, {
      name: this.spec.name,
      watchSeconds: POD_WATCH_SECONDS,
      transform: (lease) => (isOwning(lease) ? lease.metadata.uid : ''),
      onChange: (_, uid, previous) => {
        if (previous) void this.keepAlive.renewNow();
        else this.#owningUid = uid || this.#owningUid;
      },
    });
    void informer.put(this.#lease).run(this.keepAlive.signal);
  }

  /** Its dependents went with it, and a Lease that was made again would not bring them back. */
  #checkDependents(current: Lease | undefined): void {
    const { uid } = this.#lease.metadata;
    const owns = isOwning(this.#lease) || uid === this.#owningUid || this.options.madeOwner?.(uid);
    if (!owns || (current && current.metadata.uid === uid && !current.metadata.deletionTimestamp))
      return;
    throw lost(`lease ${this.spec.name} was deleted, and whatever it owned goes with it`);
  }

  #intervalMs(): number {
    const durationMs = durationMsOf(this.#lease);
    const { intervalMs = Infinity } = this.options;
    return intervalMs < durationMs ? intervalMs : durationMs / 3;
  }

  #watchPod(pod: KubeObject): void {
    const informer = new Informer(this.client.pods(this.spec.namespace), {
      name: this.spec.name,
      watchSeconds: POD_WATCH_SECONDS,
      transform: ({ metadata }) => metadata.uid,
      onChange: (_, uid) => uid === pod.metadata.uid || this.keepAlive.lose(this.#podLoss(uid)),
    });
    void informer.put(pod).run(this.keepAlive.signal);
  }

  #podLoss(successor: string | undefined): LeaseError {
    return lost(`pod ${this.spec.name} ${successor ? 'was replaced' : 'is gone'}`);
  }

  async #write(current: Lease | undefined, call: Call): Promise<void> {
    const { spec } = this;
    this.#checkDependents(current);
    if (spec.forPod) await this.#checkPod(current, call);
    else if (!isPodBacked(current ?? this.#lease)) this.#checkHolder(current);
    if (current) checkMayChange(current, spec.force);
    else await this.#checkOwner(call);
    const now = this.client.now();
    // The duration that is stored stands: the others who share the Lease may have chosen it.
    const ttlSeconds = (current && storedTtlSeconds(current)) ?? storedTtlSeconds(this.#lease);
    const seen = current && firstObserved(current, now);
    const step = decideHeartbeat({ ...spec, ttlSeconds, owner: this.#owner }, seen, this.#pod, now);
    if (step.kind === 'other-pod') throw lost(`pod ${spec.name} was replaced`);
    if (step.kind !== 'write') throw lost(`lease ${spec.name} is now somebody else's`);
    this.#lease = await this.#leases.save(step.lease, call);
    this.#vanished = !current;
    this.options.onRenewed?.(this.#lease);
  }

  #checkHolder(current: Lease | undefined): void {
    const { name } = this.spec;
    if (current && holderOf(current) !== holderOf(this.first.lease)) {
      const fate = isFree(current) ? 'was released' : `is now held by ${quote(holderOf(current))}`;
      throw lost(`lease ${name} ${fate}`);
    }
    // Others may have held a lock while it was gone, so it is not ours to make again.
    const isLock = !isShared(this.#lease) && forbidsStamp(this.#lease.metadata.labels);
    if (!current && isLock) throw lost(`lease ${name} was deleted`);
  }

  /** Made again under an owner that is gone, the Lease would be collected at once, for ever. */
  async #checkOwner(call: Call): Promise<void> {
    if (!this.#owner) return;
    const { apiVersion, kind, name } = this.#owner;
    const [version, group = ''] = apiVersion.split('/').reverse();
    try {
      const type = `${kind}.${version}.${group}`;
      const { metadata } = await findObject(this.client, this.spec.namespace, type, name, call);
      this.#owner = { ...this.#owner, uid: metadata.uid ?? '' };
    } catch (error) {
      // A 404 that names no kind is from discovery, which is incomplete while an API server starts.
      if (!hasStatus(error, 404) || error.kind === undefined) throw error;
      throw lost(`the Lease's owner, ${kind} ${name}, is gone`);
    }
  }

  /** Kubernetes deletes a Lease when its pod goes, so a missing Lease raises the question. */
  async #checkPod(current: Lease | undefined, call: Call): Promise<void> {
    // A caller who may not read pods learns the pod's UID from the webhook's stamp.
    const { podUid } = backingOf(this.#lease);
    this.#pod ??= podUid === undefined ? undefined : { uid: podUid };
    if (current) return;
    const { namespace, name } = this.spec;
    const read = this.first.pod && this.client.pods(namespace).find(name, call);
    const answer = await read?.then((pod) => ({ uid: pod?.metadata.uid }), unlessForbidden);
    if (answer && answer.uid !== this.#pod?.uid) throw this.#podLoss(answer.uid);
    // Made again under its old owner, the Lease is collected again only if that pod is gone.
    if (!answer && this.#vanished && this.#pod) throw this.#podLoss(undefined);
  }
}

/** Renews while `work` runs. If the pod or the Lease is lost, its signal aborts, and this throws. */
export function withHeartbeat<T>(
  client: Client,
  spec: HeartbeatSpec,
  first: Renewal,
  options: BeatOptions,
  work: (signal: AbortSignal) => Promise<T> | T,
): Promise<T> {
  return new HeartbeatLoop(client, spec, first, options).keepAlive.during(work, options.signal);
}
