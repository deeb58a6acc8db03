// A pod. Its Lease has its name, and is owned by it. To arm it is to give its consent: see arming.ts.
// To remove it is to delete it, and Kubernetes then deletes the Lease.

import { firstBeat, type Beat, type Written } from '../../heartbeat/beat.js';
import { CLEAN_UP, type Exit, type ExitResult, type Removable } from '../../heartbeat/exit.js';
import { lossOf, type HeartbeatLoop } from '../../heartbeat/loop.js';
import type { Terms } from '../../heartbeat/rules/terms.js';
import type { Listener, Subject } from '../../heartbeat/subject.js';
import type { Call } from '../../kube/http/transport.js';
import { withLabels, type KubeObject, type Metadata } from '../../kube/objects.js';
import { unlessForbidden } from '../../kube/retry.js';
import { backingOf, isKind, newLease } from '../../lease/kind.js';
import { DEFAULT_TTL_SECONDS, POD_BACKED_LABEL, REAP_LABEL } from '../../lease/labels.js';
import { blankLease, type Lease } from '../../lease/lease.js';
import { holderOf } from '../../lease/state.js';
import { taken } from '../../lease/transitions.js';
import { renewedHold } from '../../lock/rules/hold.js';
import type { Client } from '../../store/client.js';
import { recordDeletion } from '../../store/deletion-event.js';
import { checkAllowed, Refusal } from '../../store/errors.js';
import { overruledConsent, readNamespace } from '../namespace/veto.js';
import { objectScope } from '../objects/dependents.js';
import { renewNote } from '../objects/noting.js';
import { isGiven, podConsentOf } from '../rules/consent.js';
import { asSuccessor, hasNote } from '../rules/note.js';
import { armPod, whyReplaced, type PodArming } from './arming.js';
import { isKeptPod } from './rules/reaping.js';
import { mayBack, stamped } from './rules/stamp.js';

export interface PodOptions extends Omit<PodArming, 'inherited'> {
  /** By default none. */
  readonly holder?: string | undefined;
}

export function removablePod(client: Client, object: KubeObject): Removable {
  const resource = client.pods(object.metadata.namespace);
  return { resource, object, isKept: ({ metadata }) => isKeptPod(metadata) };
}

export class PodSubject implements Subject {
  /** As the first write found it. Undefined if the caller may not read it. */
  #pod: KubeObject | undefined;
  /** For such a caller: the pod's UID, as the webhook's stamp gave it. */
  #stampedUid: string | undefined;
  #wasWarned = false;
  /** It had our note and its consent when it was last seen with either, so a pod with neither has lost them. */
  #mayRearm = false;
  /** As arming left it, if that noted it. */
  #armed: KubeObject | undefined;
  looksArmed = true;

  private constructor(
    private readonly client: Client,
    readonly terms: Terms,
    private readonly options: PodOptions,
    /** Undefined if it is not needed, or the caller may not read it. */
    private readonly namespace: KubeObject | undefined,
    private readonly listener: Listener,
  ) {}

  /** Checks what it can, and changes nothing. */
  static async open(
    client: Client,
    terms: Terms,
    options: PodOptions,
    listener: Listener,
  ): Promise<PodSubject> {
    const namespace = options.reap
      ? await readNamespace(client, terms.namespace).catch(unlessForbidden)
      : undefined;
    return new PodSubject(client, terms, options, namespace, listener);
  }

  get title(): string {
    return `pod/${this.terms.name}`;
  }

  begin(call: Call): Promise<Written> {
    const onWarning = (text: string): void => {
      this.#wasWarned = true;
      // Our webhook's warning asks for the consent that we are about to give.
      if (!this.#pod || !text.includes(REAP_LABEL)) call.onWarning?.(text);
    };
    return firstBeat(this.client, this, { ...call, onWarning });
  }

  async next({ seen, last, ttlSeconds = DEFAULT_TTL_SECONDS, call }: Beat): Promise<Lease> {
    const { client } = this;
    const { namespace, name, force } = this.terms;
    let current = seen?.lease;
    checkAllowed(current ?? blankLease(namespace, name), 'beat', force);
    if (last) this.#stampedUid ??= backingOf(last.lease).podUid;
    // Read after the Lease, so that a Lease with another owner is an earlier pod's, not a later's.
    else this.#pod = await this.#read(call);
    if (last && !current) await this.#checkStillThere(last, call);
    if (current && this.#isAnotherPods(current)) {
      if (last) throw lossOf(`pod ${name}`, current.metadata.uid);
      await client.leases(namespace).delete(current, call);
      current = undefined;
    }
    const lease = this.#renewed(current ?? newLease('pod', namespace, name), ttlSeconds);
    if (last || !this.#pod) return lease;
    const earlier = current && isKind(current, 'pod') ? current : undefined;
    return asSuccessor(lease, this.#pod.metadata, { earlier, force });
  }

  async arm({ lease }: Written): Promise<KubeObject | undefined> {
    const { client, terms, namespace, options } = this;
    const warn = (text: string | undefined): undefined =>
      void (text && options.reap && this.listener.onWarning(text));
    if (!this.#pod) return warn(this.#whyUnsure(lease));
    const scope = objectScope({ client, namespace: terms.namespace });
    if (options.reap) warn(await whyReplaced(scope, this.#pod));
    const inherited = namespace && (namespace.metadata.labels ?? {});
    const armed = await armPod(client, this.#pod, lease, terms, { ...options, inherited });
    if (typeof armed === 'string') return warn(armed);
    this.#mayRearm = hasNote(armed.metadata);
    if (this.#mayRearm) this.#armed = armed;
    warn(overruledConsent(namespace, this.title));
    return options.reap ? armed : undefined;
  }

  /** For a caller who may not read the pod. */
  #whyUnsure(lease: Lease): string | undefined {
    const { name } = this.terms;
    if (backingOf(lease).podUid === undefined)
      return `the Lease is not stamped: pod ${name} may not exist, or the webhook is not running`;
    if (this.#wasWarned) return undefined;
    return `you may not read pod ${name}, so whether it consents to reaping is unknown`;
  }

  watch(loop: HeartbeatLoop): void {
    const { namespace, name } = this.terms;
    const pod = this.#armed ?? this.#pod;
    if (pod) loop.endWith(this.client.pods(namespace), pod, `pod ${name}`, (it) => this.#see(it));
  }

  async note(lease: Lease): Promise<void> {
    const pods = this.client.pods(this.terms.namespace);
    if (this.#armed) await renewNote(pods, this.#armed.metadata, lease);
  }

  #see({ metadata }: KubeObject): void {
    const consent = podConsentOf(metadata);
    if (hasNote(metadata) || consent) this.#mayRearm = isGiven(consent);
    this.looksArmed = hasNote(metadata) || !this.#mayRearm;
  }

  /** `kubectl replace` strips the label and the note together. `keep` deletes the Lease. */
  async rearm(first: Lease): Promise<void> {
    const { client, terms, options } = this;
    if (!this.#armed) return;
    const pod = await client.pods(terms.namespace).find(terms.name, CLEAN_UP);
    if (!pod || pod.metadata.uid !== this.#known.uid) return;
    this.#see(pod);
    if (this.looksArmed) return;
    const lease = await client.leases(terms.namespace).find(terms.name, CLEAN_UP);
    if (!lease || lease.metadata.uid !== first.metadata.uid) return;
    await armPod(client, pod, lease, { ...terms, force: false }, { ...options, inherited: {} });
  }

  async remove(exit: Exit): Promise<ExitResult> {
    const { client } = this;
    if (!this.#pod) return { departure: await exit.leave() };
    const departure = await exit.delete(removablePod(client, this.#pod));
    if (departure !== 'deleted') return { departure };
    const command = this.options.isOurs ? 'shell' : 'heartbeat --rm';
    const about = { ...this.#pod, apiVersion: 'v1', kind: 'Pod' };
    return { departure, notes: await recordDeletion(client, exit.lease, command, about) };
  }

  /** Deleting a pod needs its UID, so a caller who means to must be able to read it. */
  #read(call: Call): Promise<KubeObject | undefined> {
    const { namespace, name, remove } = this.terms;
    const read = this.client.pods(namespace).get(name, call);
    return remove ? read : read.catch(unlessForbidden);
  }

  get #known(): Pick<Metadata, 'uid' | 'labels'> {
    return this.#pod?.metadata ?? { uid: this.#stampedUid };
  }

  #isAnotherPods(lease: Lease): boolean {
    const { uid } = this.#known;
    return uid !== undefined && isKind(lease, 'pod') && (backingOf(lease).podUid ?? uid) !== uid;
  }

  #renewed(current: Lease, ttlSeconds: number): Lease {
    const { namespace, name } = this.terms;
    const { holder } = this.options;
    const { uid, labels } = this.#known;
    const backing = backingOf(current);
    if (!mayBack(backing, { uid: uid ?? backing.podUid, labels })) {
      throw new Refusal(
        `lease ${namespace}/${name} exists, and is not this pod's: it is somebody's lock, or has another owner`,
      );
    }
    const { wallMs } = this.client.now();
    const lease =
      holder === undefined || holderOf(current) !== ''
        ? renewedHold(current, wallMs, ttlSeconds)
        : withLabels(taken(current, { holder, ttlSeconds }, wallMs), {
            [POD_BACKED_LABEL]: 'true',
          });
    return withLabels(uid ? stamped(lease, uid) : lease, this.terms.labels ?? {});
  }

  /** Kubernetes deletes a Lease when its pod goes, so a missing Lease raises the question. */
  async #checkStillThere(last: Written, call: Call): Promise<void> {
    const { namespace, name } = this.terms;
    const { uid } = this.#known;
    const read = this.#pod && this.client.pods(namespace).find(name, call);
    const answer = await read?.then((pod) => ({ uid: pod?.metadata.uid }), unlessForbidden);
    if (answer && answer.uid !== uid) throw lossOf(`pod ${name}`, answer.uid);
    // Made again under its old owner, the Lease is collected again only if that pod is gone.
    if (!answer && last.created && uid) throw lossOf(`pod ${name}`, undefined);
  }
}
