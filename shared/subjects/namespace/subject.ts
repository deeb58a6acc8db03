// A whole Namespace. Its Lease is inside it, and names its UID. To arm it is to mark it, and to let
// the server delete it: see arming.ts. To remove it is to delete it.

import { firstBeat, type Beat, type Written } from '../../heartbeat/beat.js';
import { CLEAN_UP, Exit, type ExitResult } from '../../heartbeat/exit.js';
import { HeartbeatLoop, lossOf, lost, whileRenewing } from '../../heartbeat/loop.js';
import { withTerms, type Terms } from '../../heartbeat/rules/terms.js';
import type { Listener, Subject } from '../../heartbeat/subject.js';
import { hasStatus, isUnknownOutcome } from '../../kube/errors.js';
import type { Call } from '../../kube/http/transport.js';
import { withAnnotation, withLabels, type KubeObject } from '../../kube/objects.js';
import { newLease } from '../../lease/kind.js';
import {
  ARMED_LABEL,
  DEFAULT_TTL_SECONDS,
  KEPT_ANNOTATION,
  NAMESPACE_LEASE,
} from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { holderOf } from '../../lease/state.js';
import { taken } from '../../lease/transitions.js';
import { Client } from '../../store/client.js';
import { recordDeletion } from '../../store/deletion-event.js';
import { checkAllowed, LeaseError, Refusal } from '../../store/errors.js';
import { alteredError } from '../../store/intact.js';
import { readInstall, type Install } from '../../store/servers.js';
import { readTeams } from '../../store/teams.js';
import { messageOf } from '../../text/error-text.js';
import { checkLabels } from '../../text/names.js';
import { releaseMarked } from '../objects/marked.js';
import { renewNote } from '../objects/noting.js';
import { asSuccessor, hasNote } from '../rules/note.js';
import { bindServer, mark, unbinding, unmake } from './arming.js';
import {
  ARMING,
  forNamespace,
  isArmed,
  isHalfArmed,
  isKeptNamespace,
  namespaceUidOf,
  wasArmed,
} from './rules/mark.js';
import {
  awaitPods,
  awaitRights,
  checkArmable,
  getsRightsLater,
  knownBinding,
  survey,
  type Patience,
  type Survey,
} from './survey.js';
import { admitTeam, previewLabels, teamFor } from './team.js';

export interface NamespaceOptions {
  /** Bounds each wait: for one that is terminating, and for what comes with a new one. */
  readonly timeoutMs?: number | undefined;
}

export class NamespaceSubject implements Subject {
  outcome: 'created' | 'armed' | undefined;
  /** As `begin` found or made it. */
  #namespace: KubeObject;
  /** The server's RoleBinding, where `begin` has seen enough to spare `arm` a read. */
  #known: Pick<Survey, 'binding'> | undefined;
  /** Set once we may have made it. It has no UID while that is unknown. */
  #made: { readonly uid?: string | undefined } | undefined;
  /** A Lease that we made in a Namespace that was there. */
  #newLease: Lease | undefined;
  /** False for one that is kept. */
  #mayArm = true;
  /** Since it was last seen armed, it has been seen kept, or with its mark taken off. */
  #isCalledOff = false;

  private constructor(
    private readonly client: Client,
    readonly terms: Terms,
    /** The server's account. Undefined if no server that deletes Namespaces can be seen. */
    private readonly install: Install | undefined,
    /** The teams that the caller is a member of. */
    private readonly memberships: readonly string[],
    private readonly listener: Listener & NamespaceOptions,
    /** It serves the first attempt. */
    private surveyed: Survey | undefined,
  ) {
    this.#namespace = { metadata: { name: terms.namespace } };
  }

  /** Waits for one that is terminating, and changes nothing. `asked.name` is the Namespace's. */
  static async open(
    client: Client,
    asked: Terms,
    listener: Listener & NamespaceOptions,
    signal?: AbortSignal,
  ): Promise<NamespaceSubject> {
    checkLabels(asked.labels ?? {});
    const [install, memberships, surveyed] = await Promise.all([
      readInstall(client),
      readTeams(client, 'use'),
      // The long wait comes here, where a signal still ends the command at once.
      survey(client, asked.name, { ...listener, signal }),
    ]);
    const terms = { ...asked, namespace: asked.name, name: NAMESPACE_LEASE };
    return new NamespaceSubject(client, terms, install, memberships, listener, surveyed);
  }

  get title(): string {
    return `namespace/${this.terms.namespace}`;
  }

  async begin(call: Call, signal?: AbortSignal): Promise<Written> {
    const { client, terms } = this;
    const prepared = await this.#prepare({ ...this.listener, signal });
    const { found, lease, team } = prepared;
    this.#known = knownBinding(prepared);
    this.#namespace = found ?? (await this.#make(team));
    const { metadata } = this.#namespace;
    const isNew = !found || metadata.uid === this.#made?.uid;
    const isFirst = this.#mayArm && (!wasArmed(metadata) || isKeptNamespace(metadata));
    this.outcome = isNew ? 'created' : isFirst ? 'armed' : undefined;
    if (!found && client.dryRun) {
      // A dry run has made no Namespace to write in.
      const blank = await this.next({ seen: undefined, ttlSeconds: terms.ttlSeconds, call });
      const now = client.now();
      return { lease: withTerms(blank, terms, now), sentMs: now.monotonicMs, created: true };
    }
    if (team) await admitTeam(client, team, terms.namespace, call);
    const first = await firstBeat(client, this, call, { lease: found && lease });
    // `kubectl replace` strips what `keep` left on the Namespace, and then only the Lease remembers.
    if (!wasArmed(metadata) && first.lease.metadata.annotations?.[KEPT_ANNOTATION]) {
      this.#mayArm = false;
      this.outcome = undefined;
    }
    if (first.created && !isArmed(metadata)) this.#newLease = first.lease;
    return { ...first, created: isNew };
  }

  async next({ seen, last, ttlSeconds = DEFAULT_TTL_SECONDS, call }: Beat): Promise<Lease> {
    const { namespace, name, force, labels = {} } = this.terms;
    const { uid = '' } = this.#namespace.metadata;
    const current = seen?.lease ?? newLease('namespace', namespace, name);
    // A Lease that is missing, or names another UID, raises the question whether the Namespace is gone.
    if (last && namespaceUidOf(current) !== uid) await this.checkExists(call);
    checkAllowed(current, 'arm', force);
    if (![name, ''].includes(holderOf(current))) {
      throw new Refusal(
        `lease ${namespace}/${name} exists, and is not this Namespace's: it is somebody's lock, or has another owner`,
      );
    }
    const renewed = taken(current, { holder: name, ttlSeconds }, this.client.now().wallMs);
    const lease = forNamespace(withLabels(renewed, labels), uid);
    if (last) return lease;
    const unkept = force ? withAnnotation(lease, KEPT_ANNOTATION) : lease;
    const earlier = seen && namespaceUidOf(current) === uid ? current : undefined;
    return asSuccessor(unkept, this.#namespace.metadata, { earlier, force });
  }

  async checkExists(call: Call): Promise<void> {
    const { name, uid } = this.#namespace.metadata;
    const found = await this.client.namespaces().find(name, call);
    const successor = found?.metadata.deletionTimestamp ? undefined : found?.metadata.uid;
    if (successor !== uid) throw lossOf(`namespace ${name}`, successor);
  }

  async arm({ lease, created }: Written, signal?: AbortSignal): Promise<KubeObject | undefined> {
    const { client, terms, install, title } = this;
    const before = this.#namespace;
    if (created && client.dryRun) return before;
    const prepare = (current: KubeObject): Promise<unknown> =>
      Promise.all([
        install &&
          bindServer(client, current, install, current === before ? this.#known : undefined),
        isHalfArmed(current.metadata) &&
          awaitPods(client, terms.namespace, { ...this.listener, signal }),
      ]);
    const after = this.#mayArm ? await mark(client, terms, lease, before, prepare) : before;
    if (after.metadata.uid !== before.metadata.uid || after.metadata.deletionTimestamp)
      throw lost(`namespace ${terms.namespace} was deleted while it was being armed`);
    if (!this.#mayArm || isKeptNamespace(after.metadata)) {
      this.listener.onWarning(`${title} is kept, and will not be deleted: --force arms it again`);
      return undefined;
    }
    if (!isArmed(after.metadata)) throw alteredError('namespace', after, `without ${ARMED_LABEL}`);
    if (isKeptNamespace(before.metadata))
      this.listener.onWarning(`${title} was kept, and --force has armed it again`);
    return after;
  }

  /** The Namespace was deleted, or made by another, while it was being armed. */
  isRace(error: unknown): boolean {
    return (
      (error instanceof LeaseError && error.code === 'LOST') ||
      hasStatus(error, 404, 409) ||
      isUnknownOutcome(error) ||
      (hasStatus(error, 403) && error.message.includes('being terminated'))
    );
  }

  async undo(): Promise<void> {
    const { client } = this;
    const { namespace: name } = this.terms;
    try {
      if (client.dryRun) return;
      if (this.#made) return await unmake(client, name, this.#made.uid);
      const ours = this.#newLease;
      const found = ours && (await client.namespaces().find(name, CLEAN_UP));
      if (!found || wasArmed(found.metadata)) return;
      // Another client may have joined, and be about to arm it.
      await new Exit(client, { lease: ours }, this.terms, ours).dispose(async (lease) => {
        await unbinding(client, name, () => client.leases(name).delete(lease, CLEAN_UP));
        return 'deleted';
      });
    } catch (error) {
      const what = this.#made ? `namespace ${name}` : `lease ${name}/${NAMESPACE_LEASE}`;
      this.listener.onWarning(`${what} may be left behind: ${messageOf(error)}`);
    }
  }

  /** `kubectl replace` strips the mark and the note together. Whoever removes only the mark means it. */
  async rearm(first: Lease): Promise<void> {
    const { client, install } = this;
    const terms = { ...this.terms, force: false };
    const found = await client.namespaces().find(terms.namespace, CLEAN_UP);
    if (!found || found.metadata.uid !== this.#namespace.metadata.uid) return;
    const bind = async (current: KubeObject): Promise<void> =>
      install && bindServer(client, current, install);
    const { metadata } = found;
    if (hasNote(metadata) || isKeptNamespace(metadata)) this.#isCalledOff = !isArmed(metadata);
    if (isArmed(metadata) && !metadata.deletionTimestamp) return bind(found);
    if (this.#isCalledOff) return;
    const lease = await client.leases(terms.namespace).find(NAMESPACE_LEASE, CLEAN_UP);
    // A Lease that was made anew has lost any record of a `keep`.
    const isOurs = lease && lease.metadata.uid === first.metadata.uid;
    if (!isOurs || lease.metadata.annotations?.[KEPT_ANNOTATION]) return;
    if (isArmed((await mark(client, terms, lease, found, bind)).metadata))
      this.listener.onWarning(`${this.title} had lost its mark, and is armed again`);
  }

  note(lease: Lease): Promise<void> {
    return renewNote(this.client.namespaces(), this.#namespace.metadata, lease);
  }

  /** The right to watch a Namespace cannot be given for one alone, but its Lease goes with it. */
  watch(loop: HeartbeatLoop): void {
    const leases = this.client.leases(this.terms.namespace);
    loop.watch(
      leases,
      loop.lease,
      ({ metadata }) => metadata.uid,
      (_, previous) => void (previous && loop.keepAlive.renewNow()),
    );
  }

  async remove(exit: Exit): Promise<ExitResult> {
    const { client } = this;
    const object = { ...this.#namespace, apiVersion: 'v1', kind: 'Namespace' };
    const isKept = ({ metadata }: KubeObject): boolean => !isArmed(metadata);
    const notes: string[] = [];
    const prepare = async (lease: Lease): Promise<unknown> =>
      notes.push(...(await whileRenewing(client, lease, () => releaseMarked(client, lease))));
    const departure = await exit.delete({ resource: client.namespaces(), object, isKept, prepare });
    if (departure === 'deleted')
      notes.push(...(await recordDeletion(client, exit.lease, 'heartbeat --rm', object)));
    return { departure, notes };
  }

  /** Checks that it may be armed. Where rights come only with the Namespace, that takes making it. */
  async #prepare(patience: Patience): Promise<Survey & { team: string | undefined }> {
    const { client, terms, install } = this;
    const { namespace: name } = terms;
    const { surveyed } = this;
    this.surveyed = undefined;
    let seen = surveyed ?? (await survey(client, name, patience));
    const team = await teamFor(client, this.memberships, name, seen.found);
    if (!team && (await getsRightsLater(client, seen))) {
      seen = { ...seen, isHidden: false, lacks: [] };
      checkArmable(terms, seen, install, false);
      if (!client.dryRun) seen = await awaitRights(client, name, patience, () => this.#make());
    }
    this.#mayArm = checkArmable(terms, seen, install, team !== undefined);
    return { ...seen, team };
  }

  async #make(team?: string): Promise<KubeObject> {
    const { namespace: name, annotations } = this.terms;
    const labels = {
      ...(team && previewLabels(team)),
      ...this.terms.labels,
      [ARMED_LABEL]: ARMING,
    };
    try {
      const made = await this.client.namespaces().save({ metadata: { name, labels, annotations } });
      this.#made = made.metadata;
      return made;
    } catch (error) {
      if (isUnknownOutcome(error)) this.#made = {};
      throw error;
    }
  }
}
