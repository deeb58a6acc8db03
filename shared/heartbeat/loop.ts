// Renews a Lease for as long as there is something to renew it for. No fault of the API ends it:
// only news that the subject is gone, or that the Lease is no longer ours.

import { hasStatus } from '../kube/errors.js';
import type { Call } from '../kube/http/transport.js';
import { Informer } from '../kube/informer.js';
import type { KubeObject } from '../kube/objects.js';
import type { Resource } from '../kube/resource.js';
import { durationMsOf } from '../lease/expiry.js';
import type { Lease } from '../lease/lease.js';
import { firstObserved, statusOf } from '../lease/state.js';
import { isSameAcquisition, renewed } from '../lease/transitions.js';
import type { Client } from '../store/client.js';
import { LeaseError } from '../store/errors.js';
import { KeepAlive } from '../store/keep-alive.js';
import { updateLease } from '../store/update.js';
import { beat, type LeaseWriter, type Written } from './beat.js';

const ATTEMPT_TIMEOUT_MS = 10_000;
/** The renewals notice a loss too, so a watch need not be restarted often. */
const WATCH_SECONDS = 300;
const MAX_WATCH_BACKOFF_MS = 30_000;

export interface LoopOptions {
  /** By default a third of the stored duration. */
  readonly intervalMs?: number | undefined;
  /** `wasLate`: the Lease may have expired first. */
  readonly onRenewed?: ((lease: Lease, wasLate: boolean) => void) | undefined;
  readonly onError?: ((error: unknown) => void) | undefined;
}

export function lost(why: string): LeaseError {
  return new LeaseError('LOST', why);
}

/** `successor` is the UID of whatever has the name now. */
export function lossOf(title: string, successor: string | undefined): LeaseError {
  return lost(`${title} ${successor ? 'was replaced' : 'is gone'}`);
}

export class HeartbeatLoop {
  readonly keepAlive: KeepAlive;
  /** The last write that succeeded. Here `created` means that the loop had to make the Lease again. */
  #last: Written;

  constructor(
    private readonly client: Client,
    private readonly writer: LeaseWriter,
    first: Omit<Written, 'created'>,
    private readonly options: LoopOptions = {},
  ) {
    const leases = client.leases(writer.terms.namespace);
    this.#last = { ...first, created: false };
    this.keepAlive = new KeepAlive(client.clock, {
      sentMs: first.sentMs,
      intervalMs: () => this.#intervalMs(),
      timeoutMs: ATTEMPT_TIMEOUT_MS,
      renew: (call) =>
        updateLease(leases, this.lease, (lease) => this.#renew(lease, call), call).catch(
          async (error: unknown) => {
            if (hasStatus(error, 403)) await writer.checkExists?.(call);
            throw error;
          },
        ),
      onError: options.onError,
    });
  }

  /** As it was last written. */
  get lease(): Lease {
    return this.#last.lease;
  }

  set lease(lease: Lease) {
    this.#last = { ...this.#last, lease };
  }

  /** Whether a renewal is well overdue. */
  get wasCutOff(): boolean {
    return this.client.clock.monotonicMs() - this.#last.sentMs > 1.5 * this.#intervalMs();
  }

  /** Until the loop ends, tells `onChange` whenever `view` gives another value, or the object is gone. */
  watch<T extends KubeObject>(
    resource: Resource<T>,
    object: T,
    view: (object: T) => string | undefined,
    onChange: (value: string | undefined, previous: string | undefined) => void,
  ): void {
    // After an outage, thousands of watches must not crowd out the renewals.
    const maxMs = Math.min(this.#intervalMs(), MAX_WATCH_BACKOFF_MS);
    const informer = new Informer(resource, {
      name: object.metadata.name,
      watchSeconds: WATCH_SECONDS,
      backoff: { firstMs: maxMs / 4, maxMs },
      transform: view,
      onChange: (_, value, previous) => onChange(value, previous),
    });
    void informer.put(object).run(this.keepAlive.signal);
  }

  /** Ends the heartbeat once `object` is gone or replaced. Until then `onSeen` gets each version. */
  endWith(
    resource: Resource<KubeObject>,
    object: KubeObject,
    title: string,
    onSeen?: (object: KubeObject) => void,
  ): void {
    const view = (seen: KubeObject): string | undefined => {
      if (seen.metadata.uid === object.metadata.uid) onSeen?.(seen);
      return seen.metadata.uid;
    };
    const onChange = (uid: string | undefined): void => {
      if (uid !== object.metadata.uid) this.keepAlive.lose(lossOf(title, uid));
    };
    this.watch(resource, object, view, onChange);
  }

  #intervalMs(): number {
    const { intervalMs = Infinity } = this.options;
    const durationMs = durationMsOf(this.lease);
    return intervalMs < durationMs ? intervalMs : durationMs / 3;
  }

  async #renew(current: Lease | undefined, call: Call): Promise<void> {
    const { client, wasCutOff } = this;
    const seen = current && firstObserved(current, client.now());
    const written = await beat(client, this.writer, { seen, last: this.#last, call, wasCutOff });
    const wasLate = client.clock.monotonicMs() - this.#last.sentMs >= durationMsOf(this.lease);
    this.#last = { ...written, sentMs: Math.max(this.#last.sentMs, written.sentMs) };
    this.options.onRenewed?.(this.lease, wasLate);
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
  const writer: LeaseWriter = {
    terms: { namespace, name },
    next({ seen }) {
      if (!seen || !isSameAcquisition(seen.lease, lease)) throw lost(`lease ${name} has ended`);
      return renewed(seen.lease, client.now().wallMs);
    },
  };
  const loop = new HeartbeatLoop(client, writer, { lease, sentMs });
  try {
    return await work();
  } finally {
    loop.keepAlive.stop();
  }
}
