// Renews a Lease for as long as there is something to renew it for. No fault of the API ends it:
// only news that the pod is gone, or that the Lease is no longer ours.

import { findObject } from '../kube/discovery.js';
import { hasStatus } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { Informer } from '../kube/informer.js';
import type { KubeObject, OwnerReference } from '../kube/objects.js';
import { Resource } from '../kube/resource.js';
import { unlessForbidden } from '../kube/retry.js';
import { durationMsOf } from '../lease/expiry.js';
import { isShared } from '../lease/guards.js';
import { backingOf, isKind } from '../lease/kind.js';
import { GC_LABEL } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { firstObserved, holderOf, isFree, statusOf } from '../lease/state.js';
import { storedTtlSeconds } from '../lease/transitions.js';
import type { Client, Leases } from '../store/client.js';
import { checkAllowed, LeaseError } from '../store/errors.js';
import { KeepAlive } from '../store/keep-alive.js';
import { updateLease } from '../store/update.js';
import { quote } from '../text/input-error.js';
import type { Renewal } from './create-or-renew.js';
import { namespaceUidOf } from './rules/namespace.js';
import { actionOf, decideHeartbeat, type HeartbeatSpec, type KnownPod } from './rules/renewal.js';

const ATTEMPT_TIMEOUT_MS = 10_000;
/** The renewals notice a loss too, so a watch need not be restarted often. */
const WATCH_SECONDS = 300;

export interface LoopOptions {
  /** By default a third of the stored duration. */
  readonly intervalMs?: number | undefined;
  readonly onRenewed?: ((lease: Lease) => void) | undefined;
  readonly onError?: ((error: unknown) => void) | undefined;
}

function lost(why: string): LeaseError {
  return new LeaseError('LOST', why);
}

function lossOf(title: string, successor: string | undefined): LeaseError {
  return lost(`${title} ${successor ? 'was replaced' : 'is gone'}`);
}

export class HeartbeatLoop {
  readonly keepAlive: KeepAlive;
  #lease: Lease;
  /** Until then, a client that was listed on an earlier Lease of this name may not be on this one. */
  #relistingUntilMs = -Infinity;
  readonly #leases: Leases;
  #pod: KnownPod;
  #owner: OwnerReference | undefined;
  /** The Lease was missing at the last renewal too. */
  #vanished = false;
  #pinnedUid: string | undefined;
  /** When the last successful write was sent. */
  #renewedMs: number;

  constructor(
    private readonly client: Client,
    private readonly spec: HeartbeatSpec,
    private readonly first: Renewal,
    private readonly options: LoopOptions = {},
  ) {
    this.#leases = client.leases(spec.namespace);
    this.#lease = first.lease;
    this.#renewedMs = first.sentMs;
    this.#owner = spec.owner;
    this.#pod = first.pod?.metadata;

    this.keepAlive = new KeepAlive(client.clock, {
      sentMs: first.sentMs,
      intervalMs: () => this.#intervalMs(),
      timeoutMs: ATTEMPT_TIMEOUT_MS,
      renew: (call) =>
        updateLease(this.#leases, this.lease, (lease) => this.#write(lease, call), call),
      onError: options.onError,
    });
  }

  /** As it was last written. */
  get lease(): Lease {
    return this.#lease;
  }

  set lease(lease: Lease) {
    if (lease.metadata.uid !== this.#lease.metadata.uid)
      this.#relistingUntilMs = this.client.clock.monotonicMs() + durationMsOf(this.#lease);
    this.#lease = lease;
  }

  /** Whether the Lease was made anew less than a ttl ago, so that its list of clients may lack some. */
  get wasReplaced(): boolean {
    return this.client.clock.monotonicMs() < this.#relistingUntilMs;
  }

  #intervalMs(): number {
    const [{ intervalMs = Infinity }, durationMs] = [this.options, durationMsOf(this.lease)];
    return intervalMs < durationMs ? intervalMs : durationMs / 3;
  }

  /** Whether a renewal is well overdue. */
  get wasCutOff(): boolean {
    return this.client.clock.monotonicMs() - this.#renewedMs > 1.5 * this.#intervalMs();
  }

  /** Only this very Lease will do from now on: one that was made again would not bring its dependents back. */
  pin(uid = this.lease.metadata.uid): void {
    this.#pinnedUid = uid;
  }

  /** Learns between two renewals that the Lease has dependents, or that it is gone. */
  watchLease(): void {
    const informer = new Informer(this.#leases, {
      name: this.spec.name,
      watchSeconds: WATCH_SECONDS,
      transform: (lease) => (isKind(lease, 'owner', 'namespace') ? lease.metadata.uid : ''),
      onChange: (_, uid, previous) => {
        if (previous) void this.keepAlive.renewNow();
        else if (uid && !isKind(this.lease, 'namespace')) this.pin(uid);
      },
    });
    void informer.put(this.lease).run(this.keepAlive.signal);
  }

  /** Ends the heartbeat once `object` is gone or replaced. */
  watchObject(resource: Resource<KubeObject>, object: KubeObject, title: string): void {
    const informer = new Informer(resource, {
      name: object.metadata.name,
      watchSeconds: WATCH_SECONDS,
      transform: ({ metadata }) => metadata.uid,
      onChange: (_, uid) => uid === object.metadata.uid || this.keepAlive.lose(lossOf(title, uid)),
    });
    void informer.put(object).run(this.keepAlive.signal);
  }

  async #write(current: Lease | undefined, call: Call): Promise<void> {
    const { spec } = this;
    if (isKind(this.lease, 'owner')) this.pin();
    const isGone = current?.metadata.uid !== this.#pinnedUid || current?.metadata.deletionTimestamp;
    if (this.#pinnedUid && isGone)
      throw lost(`lease ${spec.name} was deleted, and whatever it owned goes with it`);
    const namespaceUid = namespaceUidOf(this.first.lease);
    if (namespaceUid) await this.#checkNamespace(current, namespaceUid, call);
    if (spec.forPod) await this.#checkPod(current, call);
    else if (!isKind(current ?? this.lease, 'pod')) this.#checkHolder(current);
    if (current) checkAllowed(current, actionOf({ ...spec, namespaceUid }), spec.force);
    else await this.#checkOwner(call);
    const now = this.client.now();
    // The duration that is stored stands: the others who share the Lease may have chosen it.
    const ttlSeconds = (current && storedTtlSeconds(current)) ?? storedTtlSeconds(this.lease);
    const seen = current && firstObserved(current, now);
    // A Lease that the first write did not offer for collection is not ours to offer later.
    const remove = spec.remove && GC_LABEL in (this.first.lease.metadata.labels ?? {});
    // The first write recorded the object, which may have been kept since.
    const owns = spec.owns && { ...spec.owns, titles: [] };
    const decision = decideHeartbeat(
      {
        ...spec,
        ttlSeconds,
        remove,
        namespaceUid,
        owner: this.#owner,
        owns,
        wasCutOff: this.wasCutOff,
      },
      seen,
      this.#pod,
      now,
      true,
    );
    if (decision.kind === 'other-pod') throw lost(`pod ${spec.name} was replaced`);
    if (decision.kind !== 'write') throw lost(`lease ${spec.name} is now somebody else's`);
    this.lease = await this.#leases.save(decision.lease, call);
    this.#renewedMs = Math.max(this.#renewedMs, now.monotonicMs);
    this.#vanished = !current;
    this.options.onRenewed?.(this.lease);
  }

  #checkHolder(current: Lease | undefined): void {
    const { name } = this.spec;
    if (current && holderOf(current) !== holderOf(this.first.lease)) {
      const fate = isFree(current) ? 'was released' : `is now held by ${quote(holderOf(current))}`;
      throw lost(`lease ${name} ${fate}`);
    }
    // Others may have held a lock while it was gone, so it is not ours to make again.
    const isLock = !isShared(this.lease) && isKind(this.lease, 'lock');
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

  /** A Lease that is missing, or names another UID, raises the question whether its Namespace is gone. */
  async #checkNamespace(current: Lease | undefined, uid: string, call: Call): Promise<void> {
    if (current && namespaceUidOf(current) === uid) return;
    const { namespace } = this.spec;
    const found = await this.client.namespaces().find(namespace, call);
    const successor = found?.metadata.deletionTimestamp ? undefined : found?.metadata.uid;
    if (successor !== uid) throw lossOf(`namespace ${namespace}`, successor);
  }

  /** Kubernetes deletes a Lease when its pod goes, so a missing Lease raises the question. */
  async #checkPod(current: Lease | undefined, call: Call): Promise<void> {
    // A caller who may not read pods learns the pod's UID from the webhook's stamp.
    const { podUid } = backingOf(this.lease);
    this.#pod ??= podUid === undefined ? undefined : { uid: podUid };
    if (current) return;
    const { namespace, name } = this.spec;
    const read = this.first.pod && this.client.pods(namespace).find(name, call);
    const answer = await read?.then((pod) => ({ uid: pod?.metadata.uid }), unlessForbidden);
    if (answer && answer.uid !== this.#pod?.uid) throw lossOf(`pod ${name}`, answer.uid);
    // Made again under its old owner, the Lease is collected again only if that pod is gone.
    if (!answer && this.#vanished && this.#pod) throw lossOf(`pod ${name}`, undefined);
  }
}

/** Keeps a Lease from expiring while `work` changes its objects. It writes nothing if the work is soon done. */
export async function whileRenewing<T>(
  client: Client,
  lease: Lease,
  work: () => Promise<T>,
): Promise<T> {
  const { namespace = '', name } = lease.metadata;
  const { remainingMs } = statusOf(firstObserved(lease, client.now()), client.now());
  const sentMs = client.clock.monotonicMs() - ((durationMsOf(lease) - remainingMs) / 3 || 0);
  const loop = new HeartbeatLoop(client, { namespace, name }, { lease, sentMs });
  loop.pin();
  try {
    return await work();
  } finally {
    loop.keepAlive.stop();
  }
}
