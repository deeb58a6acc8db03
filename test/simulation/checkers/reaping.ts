// When the server may delete, as docs/reaper.md says it. It knows nothing of how the server decides.

import { MAX_SKEW_MS, seconds } from '../faults.js';
import {
  consents,
  deletes,
  labelOf,
  NAMESPACE_LEASE,
  ownerOf,
  ownsObjects,
  ttlMsOf,
} from '../objects.js';
import type { Process } from '../process.js';
import { MISSING_LEASE_GRACE_MS } from '../server.js';
import type { World } from '../world.js';
import { Silences } from './brake.js';
import { atLeast, type Change, type Checker } from './checker.js';
import type { History } from './history.js';
import type { Renewers } from './renewers.js';
import { couldRenew } from './throttling.js';
import { pausesOf } from './targets.js';

/** The leader notices two seconds without a write, and a late reply can hide as many again. */
const NOTICED_OUTAGE_MS = 5000;

/** One deletion by a server: of a pod, a Namespace, or a Lease that owns objects. */
export interface Reap {
  name: string;
  namespace: string;
  uid: string;
  origin: { sender: Process; sentMs: number };
  /** How long a silence it takes. */
  limitMs: number;
  /** A renewal after this was too late. */
  judgedMs: number;
}

export class ReapChecker implements Checker {
  constructor(
    private readonly world: World,
    private readonly history: History,
    private readonly renewers: Renewers,
  ) {}

  onChange(change: Change) {
    const { plural, before, origin } = change;
    if (!deletes(change) || !origin?.sender?.isServer) return;
    if (plural === 'pods') this.#checkPod(before, origin);
    else if (plural === 'namespaces') this.#checkNamespace(before, origin);
    else if (plural === 'leases' && ownsObjects(before)) this.#checkOwner(before, origin);
  }

  #checkBrake(reap: Reap) {
    const why = new Silences(this.world, this.history).whyBraked(reap);
    if (why) this.#fail(reap, 'the brake holds', why);
  }

  #fail({ name, origin }: Reap, promise: string, why: string) {
    this.world.fail(promise, name, `${origin.sender.name} deleted ${name}, though ${why}`);
  }

  #checkPod(pod, origin) {
    const { world, history } = this;
    const { name, namespace, uid } = pod.metadata;
    world.count('pods reaped');
    const judgedMs = history.lastChanceMs(origin, 'leases', namespace, name);
    const past = history.before(`leases/${namespace}/${name}`, judgedMs);
    const lease = past.at(-1)?.object;
    const isOwn = ownerOf(lease) === uid;
    const limitMs = isOwn ? ttlMsOf(lease) : MISSING_LEASE_GRACE_MS;
    const reap = { name, namespace, uid, origin, limitMs, judgedMs };
    // A Namespace's consent reaches only the pods that have a Lease of their own.
    this.#checkConsent(reap, (home) => consents(pod, isOwn ? home : undefined));
    // Of a Lease that is gone, only the heartbeats that the leader saw count.
    const renewal = past.findLast(
      ({ object, isRenewal }) => isRenewal && (lease || history.wasTold(origin.sender, object)),
    );
    const born = history
      .before(`pods/${namespace}/${name}`)
      .find(({ object }) => object?.metadata.uid === uid)!;
    this.#checkSilence(reap, Math.max(renewal?.atMs ?? -Infinity, born.atMs));
    if (isOwn) this.#checkBrake(reap);
  }

  /** This delete can be conditional on the Lease, so no renewal is too late. */
  #checkOwner(lease, origin) {
    const { world, history } = this;
    const { name, namespace, uid } = lease.metadata;
    world.count('owners reaped');
    const reap = { name, namespace, uid, origin, limitMs: ttlMsOf(lease), judgedMs: world.nowMs };
    this.#checkConsent(reap, () => true);
    this.#checkSilence(reap, history.lastRenewalMs(`leases/${namespace}/${name}`));
    this.#checkBrake({ ...reap, judgedMs: origin.sentMs });
  }

  /** namespaces.ts has checked the Namespace itself, on which the delete is conditional. */
  #checkNamespace({ metadata: { name: namespace, uid } }, origin) {
    const { history } = this;
    const judgedMs = history.lastChanceMs(origin, 'leases', namespace, NAMESPACE_LEASE);
    const past = history.before(`leases/${namespace}/${NAMESPACE_LEASE}`, judgedMs);
    const lease = past.at(-1)?.object;
    const why = `${origin.sender.name} deleted ${namespace}, though no Lease in it named its UID`;
    if (labelOf(lease, 'namespace-uid') !== uid)
      return this.world.fail('only an armed Namespace goes', namespace, why);
    this.world.count('Namespaces reaped');
    const reap = {
      name: namespace,
      namespace,
      uid: lease.metadata.uid,
      origin,
      judgedMs,
      limitMs: ttlMsOf(lease),
    };
    this.#checkSilence(reap, past.findLast(({ isRenewal }) => isRenewal)!.atMs);
    this.#checkBrake(reap);
  }

  #checkConsent(reap: Reap, isGiven: (byNamespace: string | undefined) => boolean) {
    const { namespace, origin } = reap;
    const homes = this.history.asRead(origin, 'namespaces', '', namespace);
    if (
      !homes.some(
        ({ object }) => labelOf(object, 'reap') !== 'never' && isGiven(labelOf(object, 'reap')),
      )
    )
      this.#fail(reap, 'no deletion without consent', 'consent was missing or vetoed');
  }

  #checkSilence(reap: Reap, heardMs: number) {
    const { uid, origin, limitMs, judgedMs } = reap;
    if (judgedMs - heardMs < atLeast(limitMs))
      this.#fail(reap, 'no deletion without silence', `it was heard at ${seconds(heardMs)}`);
    for (const client of this.renewers.of(uid)) {
      // One whose work ended a whole ttl ago wants nothing, however long it takes to exit.
      const fromMs = judgedMs - limitMs;
      const wasRunning = client.renews!.sinceMs < fromMs && client.finishedMs > fromMs;
      if (wasRunning && couldRenew(client, fromMs, judgedMs))
        this.#fail(reap, 'no deletion while its client could renew', `${client.name} was well`);
    }
    for (const { startMs, endMs, cuts } of this.world.faults.outages) {
      const wasNoticed = Math.min(endMs, origin.sentMs) - startMs >= NOTICED_OUTAGE_MS;
      if (wasNoticed && cuts(origin.sender) && origin.sentMs < endMs + atLeast(limitMs))
        this.#fail(reap, 'a ttl to renew after an outage', `one lasted until ${seconds(endMs)}`);
    }
    for (const [home, name] of pausesOf(reap.namespace)) {
      const endsMs = this.history.asRead(origin, 'leases', home, name).map(({ object, atMs }) => {
        if (!object) return -Infinity;
        return atMs + (object.spec.holderIdentity ? atLeast(ttlMsOf(object)) : 0);
      });
      const endMs = Math.min(...endsMs);
      // A leader that learns of a resume late dates it by the API servers' clocks.
      if (origin.sentMs < Math.max(endMs, endMs + atLeast(limitMs) - MAX_SKEW_MS))
        this.#fail(reap, 'a pause holds', `${name} lasted until ${seconds(endMs)}`);
    }
  }
}
