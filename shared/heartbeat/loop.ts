// Renews an announced Lease for as long as there is something to renew it for. No fault of the API
// ends it: only news that the pod is gone, or that the Lease is somebody else's.

import type { Client } from '../kube/client.js';
import { findObject } from '../kube/discovery.js';
import { hasStatus, isConflict } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { follow } from '../kube/informer.js';
import type { KubeObject, OwnerReference } from '../kube/objects.js';
import { forbidsStamp } from '../lease/consent.js';
import { Refusal } from '../lease/errors.js';
import { durationMsOf } from '../lease/expiry.js';
import { decideHeartbeat, type HeartbeatSpec, type KnownPod } from '../lease/heartbeat.js';
import type { Lease } from '../lease/lease.js';
import { backingOf, isPodBacked } from '../lease/stamp.js';
import { firstObserved, holderOf, isFree, isShared } from '../lease/state.js';
import { storedTtlSeconds } from '../lease/transitions.js';
import { withLease } from '../store/update.js';
import { quote } from '../text/input-error.js';
import { backoffMs, childController, sleep } from '../time/clock.js';
import type { Renewal } from './create-or-renew.js';

/** A new attempt starts this often. Earlier ones go on, so that a slow link still gets through. */
const RETRY_EVERY_MS = 2000;
const ATTEMPT_TIMEOUT_MS = 10_000;

export interface HeartbeatOptions {
  readonly signal: AbortSignal;
  /** By default a third of the stored duration. */
  readonly intervalMs?: number | undefined;
  readonly onRenewed?: ((lease: Lease) => void) | undefined;
  readonly onError?: ((error: unknown) => void) | undefined;
}

export type HeartbeatEnd =
  { readonly kind: 'stopped' } | { readonly kind: 'lost'; readonly why: string };

class Heartbeat {
  readonly #running: AbortController;
  #lease: Lease;
  #pod: KnownPod;
  #owner: OwnerReference | undefined;
  /** The Lease was missing at the last beat too. */
  #vanished = false;
  #end: HeartbeatEnd = { kind: 'stopped' };

  constructor(
    private readonly client: Client,
    private readonly spec: HeartbeatSpec,
    private readonly first: Renewal,
    private readonly options: HeartbeatOptions,
  ) {
    this.#running = childController(options.signal);
    this.#lease = first.lease;
    this.#owner = spec.owner;
    this.#pod = first.pod?.metadata;
  }

  async run(): Promise<HeartbeatEnd> {
    const { signal } = this.#running;
    const { clock } = this.client.transport;
    if (this.first.pod) {
      const seen = (pod: KubeObject | undefined): void => void this.#checkPod(pod);
      void follow(this.client.pods(this.spec.namespace), this.spec.name, { seen }, { signal });
    }
    for (let startMs = clock.monotonicMs(); ;) {
      await sleep(startMs + this.#intervalMs() - clock.monotonicMs(), signal);
      if (signal.aborted) return this.#end;
      startMs = clock.monotonicMs();
      await this.#beat();
    }
  }

  #intervalMs(): number {
    const durationMs = durationMsOf(this.#lease);
    const { intervalMs = Infinity } = this.options;
    return intervalMs < durationMs ? intervalMs : durationMs / 3;
  }

  #lose(why: string): void {
    if (!this.#running.signal.aborted) this.#end = { kind: 'lost', why };
    this.#running.abort();
  }

  #checkPod(pod: KubeObject | undefined): boolean {
    if (pod && pod.metadata.uid === this.#pod?.uid) return true;
    this.#lose(`pod ${this.spec.name} ${pod ? 'was replaced' : 'is gone'}`);
    return false;
  }

  /** Returns once an attempt has succeeded. */
  async #beat(): Promise<void> {
    const round = childController(this.#running.signal);
    const { signal } = round;
    const maxBackoffMs = Math.min(RETRY_EVERY_MS, this.#intervalMs());
    for (let failures = 0; !signal.aborted; failures++) {
      const attempt = this.#attempt({ signal, timeoutMs: ATTEMPT_TIMEOUT_MS }).then(
        () => round.abort(),
        async (error: unknown) => {
          if (error instanceof Refusal) return this.#lose(error.message);
          if (!signal.aborted) this.options.onError?.(error);
          await sleep(backoffMs(failures, 100, maxBackoffMs), signal);
        },
      );
      await Promise.race([attempt, sleep(RETRY_EVERY_MS, signal)]);
    }
  }

  async #attempt(call: Call): Promise<void> {
    try {
      return await this.#write(this.#lease, call);
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
    const leases = this.client.leases(this.spec.namespace);
    await withLease(leases, this.spec.name, (seen) => this.#write(seen?.lease, call), call);
  }

  async #write(current: Lease | undefined, call: Call): Promise<void> {
    const { spec, client } = this;
    if (spec.forPod && !(await this.#podRemains(current, call))) return;
    if (!current && !(await this.#ownerRemains())) return;
    const holder = holderOf(this.first.lease);
    const isHeld = !spec.forPod && !isPodBacked(current ?? this.#lease);
    if (isHeld && current && holderOf(current) !== holder) {
      const fate = isFree(current) ? 'was released' : `is now held by ${quote(holderOf(current))}`;
      return this.#lose(`lease ${spec.name} ${fate}`);
    }
    // Others may have held a lock while it was gone, so it is not ours to make again.
    if (isHeld && !current && !isShared(this.#lease) && forbidsStamp(this.#lease.metadata.labels)) {
      return this.#lose(`lease ${spec.name} was deleted`);
    }
    const now = client.now();
    // The duration that is stored stands: the others who share the Lease may have chosen it.
    const ttlSeconds = (current && storedTtlSeconds(current)) ?? storedTtlSeconds(this.#lease);
    const seen = current && firstObserved(current, now);
    const step = decideHeartbeat({ ...spec, ttlSeconds, owner: this.#owner }, seen, this.#pod, now);
    if (step.kind !== 'write') return this.#lose(`pod ${spec.name} was replaced`);
    this.#lease = await client.leases(spec.namespace).save(step.lease, call);
    this.#vanished = !current;
    this.options.onRenewed?.(this.#lease);
  }

  /** Made again under an owner that is gone, the Lease would be collected at once, for ever. */
  async #ownerRemains(): Promise<boolean> {
    if (!this.#owner) return true;
    const { apiVersion, kind, name } = this.#owner;
    const [version, group = ''] = apiVersion.split('/').reverse();
    try {
      const { metadata } = await findObject(
        this.client,
        this.spec.namespace,
        `${kind}.${version}.${group}`,
        name,
      );
      this.#owner = { ...this.#owner, uid: metadata.uid ?? '' };
      return true;
    } catch (error) {
      // A 404 that names no kind is from discovery, which is incomplete while an API server starts.
      if (!hasStatus(error, 404) || error.kind === undefined) throw error;
      this.#lose(`the Lease's owner, ${kind} ${name}, is gone`);
      return false;
    }
  }

  /** Kubernetes deletes a Lease when its pod goes, so a missing Lease raises the question. */
  async #podRemains(current: Lease | undefined, call: Call): Promise<boolean> {
    // A caller who may not read pods learns the pod's UID from the webhook's stamp.
    const podUid = backingOf(this.#lease).podUid;
    this.#pod ??= podUid === undefined ? undefined : { uid: podUid };
    if (current) return true;
    try {
      if (this.first.pod) {
        return this.#checkPod(
          await this.client.pods(this.spec.namespace).find(this.spec.name, call),
        );
      }
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
    }
    // Made again under its old owner, the Lease is collected again only if that pod is gone.
    return this.#vanished && this.#pod ? this.#checkPod(undefined) : true;
  }
}

export function heartbeat(
  client: Client,
  spec: HeartbeatSpec,
  first: Renewal,
  options: HeartbeatOptions,
): Promise<HeartbeatEnd> {
  return new Heartbeat(client, spec, first, options).run();
}
