// A whole Namespace. Its Lease is inside it, and names its UID. To arm it is to mark it, and to let
// the server delete it: see arming.ts. To remove it is to delete it.

import { firstBeat, type Beat, type Written } from '../../heartbeat/beat.js';
import type { Exit, ExitResult } from '../../heartbeat/exit.js';
import { lossOf, lost, type HeartbeatLoop } from '../../heartbeat/loop.js';
import { withTerms, type Terms } from '../../heartbeat/rules/terms.js';
import type { Listener, Subject } from '../../heartbeat/subject.js';
import { hasStatus, isUnknownOutcome } from '../../kube/errors.js';
import type { Call } from '../../kube/http/transport.js';
import { withLabels, type KubeObject } from '../../kube/objects.js';
import { newLease } from '../../lease/kind.js';
import { ARMED_LABEL, DEFAULT_TTL_SECONDS, NAMESPACE_LEASE } from '../../lease/labels.js';
import type { Lease } from '../../lease/lease.js';
import { holderOf } from '../../lease/state.js';
import { taken } from '../../lease/transitions.js';
import type { Client } from '../../store/client.js';
import { recordDeletion } from '../../store/deletion-event.js';
import { checkAllowed, LeaseError, Refusal } from '../../store/errors.js';
import { readInstall, type Install } from '../../store/servers.js';
import { readTeams } from '../../store/teams.js';
import { checkLabels } from '../../text/names.js';
import { releaseMarked } from '../objects/marked.js';
import { asSuccessor } from '../rules/note.js';
import { bindServer, checkArmable, findSettled, mark } from './arming.js';
import { ARMING, forNamespace, isArmed, isKeptNamespace, namespaceUidOf } from './rules/mark.js';
import { admitTeam, previewLabels, teamFor } from './team.js';

export class NamespaceSubject implements Subject {
  /** As `begin` found or made it. */
  #namespace: KubeObject;
  #isNew = false;
  /** False for one that is kept. */
  #mayArm = true;

  private constructor(
    private readonly client: Client,
    readonly terms: Terms,
    /** The server's account. Undefined if no server that deletes Namespaces can be seen. */
    private readonly install: Install | undefined,
    /** The teams that the caller is a member of. */
    private readonly memberships: readonly string[],
    private readonly listener: Listener,
  ) {
    this.#namespace = { metadata: { name: terms.namespace } };
  }

  /** Waits for one that is terminating, and changes nothing. `asked.name` is the Namespace's. */
  static async open(
    client: Client,
    asked: Terms,
    listener: Listener,
    signal?: AbortSignal,
  ): Promise<NamespaceSubject> {
    checkLabels(asked.labels ?? {});
    const [install, memberships] = await Promise.all([
      readInstall(client),
      readTeams(client, 'use'),
    ]);
    // The long wait comes here, where a signal still ends the command at once.
    await findSettled(client, asked.name, listener.onWait, signal);
    const terms = { ...asked, namespace: asked.name, name: NAMESPACE_LEASE };
    return new NamespaceSubject(client, terms, install, memberships, listener);
  }

  get title(): string {
    return `namespace/${this.terms.namespace}`;
  }

  async begin(call: Call): Promise<Written> {
    const { client, terms } = this;
    const { namespace: name } = terms;
    const found = await findSettled(client, name, this.listener.onWait, call.signal);
    const team = await teamFor(client, this.memberships, name, found);
    this.#mayArm = await checkArmable(client, terms, this.install, found, team !== undefined);
    const labels = { ...(team && previewLabels(team)), ...terms.labels, [ARMED_LABEL]: ARMING };
    this.#namespace = found ?? (await client.namespaces().save({ metadata: { name, labels } }));
    this.#isNew = !found;
    if (found || !client.dryRun) {
      if (team) await admitTeam(client, team, name, call);
      const first = await firstBeat(client, this, call);
      return this.#mayArm ? { ...first, created: !found } : first;
    }
    // A dry run has made no Namespace to write in.
    const lease = await this.next({ seen: undefined, ttlSeconds: terms.ttlSeconds, call });
    const now = client.now();
    return { lease: withTerms(lease, terms, now), sentMs: now.monotonicMs, created: true };
  }

  async next({ seen, last, ttlSeconds = DEFAULT_TTL_SECONDS, call }: Beat): Promise<Lease> {
    const { namespace, name, force } = this.terms;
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
    const lease = forNamespace(withLabels(renewed, this.terms.labels ?? {}), uid);
    return last ? lease : asSuccessor(lease, this.#namespace.metadata, force);
  }

  async checkExists(call: Call): Promise<void> {
    const { name, uid } = this.#namespace.metadata;
    const found = await this.client.namespaces().find(name, call);
    const successor = found?.metadata.deletionTimestamp ? undefined : found?.metadata.uid;
    if (successor !== uid) throw lossOf(`namespace ${name}`, successor);
  }

  async arm({ lease }: Written): Promise<KubeObject | undefined> {
    const { client, terms, install, title } = this;
    const before = this.#namespace;
    if (this.#isNew && client.dryRun) return before;
    if (this.#mayArm && install) await bindServer(client, terms.namespace, install);
    const after = this.#mayArm ? await mark(client, terms, lease) : before;
    if (after.metadata.uid !== before.metadata.uid || after.metadata.deletionTimestamp)
      throw lost(`namespace ${terms.namespace} was deleted while it was being armed`);
    if (isKeptNamespace(after.metadata)) {
      this.listener.onWarning(`${title} is kept, and will not be deleted: --force arms it again`);
      return undefined;
    }
    if (isKeptNamespace(before.metadata))
      this.listener.onWarning(`${title} was kept, and --force has armed it again`);
    return after;
  }

  /** The Namespace was deleted, or made by another, while it was being armed. */
  isRace(error: unknown): boolean {
    return (
      error instanceof LeaseError ||
      hasStatus(error, 404, 409) ||
      isUnknownOutcome(error) ||
      (hasStatus(error, 403) && error.message.includes('being terminated'))
    );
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
      notes.push(...(await releaseMarked(client, lease)));
    const departure = await exit.delete({ resource: client.namespaces(), object, isKept, prepare });
    if (departure === 'deleted')
      notes.push(...(await recordDeletion(client, exit.lease, 'heartbeat --rm', object)));
    return { departure, notes };
  }
}
