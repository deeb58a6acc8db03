// What a heartbeat keeps alive, and how each kind is armed: set to be deleted once its Lease expires.

import type { Call } from '../kube/http/transport.js';
import { withMetadata, type KubeObject } from '../kube/objects.js';
import { unlessForbidden } from '../kube/retry.js';
import { backingOf } from '../lease/kind.js';
import { NAMESPACE_LEASE } from '../lease/labels.js';
import { blankLease } from '../lease/lease.js';
import { Client } from '../store/client.js';
import { readInstall } from '../store/servers.js';
import { checkLabels } from '../text/names.js';
import { Adoption, checkPlace } from './adoption.js';
import type { Renewal } from './create-or-renew.js';
import { isKept, objectScope, readObject, resourceOf, titleOf } from './dependents.js';
import type { Removable } from './ending.js';
import { HeartbeatLoop } from './loop.js';
import { armNamespace, findSettled, type Arming } from './namespace-arming.js';
import { leaseNameFor, overruledConsent, ownershipIn, readNamespace } from './owner-lease.js';
import { labelForReaping, whyReplaced } from './pods.js';
import { isArmed, isKeptNamespace } from './rules/namespace.js';
import { isDependent } from './rules/ownership.js';
import type { HeartbeatSpec } from './rules/renewal.js';

export type Subject =
  /** `watch`: another process may give it dependents, so its deletion is worth a watch. */
  | { readonly kind: 'member'; readonly name: string; readonly watch: boolean }
  /** `reap`: give the pod's consent. */
  | { readonly kind: 'pod'; readonly name: string; readonly reap: boolean }
  | { readonly kind: 'object'; readonly name: string; readonly type: string }
  | { readonly kind: 'namespace'; readonly name: string };

export interface HeartbeatRequest extends Omit<
  HeartbeatSpec,
  'name' | 'forPod' | 'owns' | 'clientId' | 'namespaceUid'
> {
  /** The caller will keep renewing it, and so lists itself. */
  readonly continuous?: boolean | undefined;
  readonly subject: Subject;
  readonly signal?: AbortSignal | undefined;
  /** Told what it waits for. */
  readonly onWait?: ((text: string) => void) | undefined;
  readonly onWarning?: ((text: string) => void) | undefined;
}

export interface HeartbeatPlan {
  readonly spec: HeartbeatSpec;
  /** As kubectl names the subject, such as `pod/web`. */
  readonly title?: string;
  /** The Lease's Namespace, if it was read. */
  readonly namespace?: KubeObject | undefined;
  /** In place of `createOrRenew`, where more than the Lease may have to be made. */
  write?(call: Call): Promise<Renewal>;
  /** Runs once the Lease is written, or a stale one could get the subject deleted. Returns it if it is armed. */
  arm?(first: Renewal, warnings: readonly string[]): Promise<KubeObject | undefined>;
  /** For a subject that does not go with its Lease. Undefined if it was not read. */
  removable?(first: Renewal): Removable | undefined;
  /** Has the loop end when there is nothing left to keep alive. */
  watch(loop: HeartbeatLoop, first: Renewal): void;
}

type Warn = (text: string | undefined) => void;

async function planPod(
  client: Client,
  spec: HeartbeatSpec,
  reap: boolean,
  warn: Warn,
): Promise<HeartbeatPlan> {
  const { name } = spec;
  const pods = client.pods(spec.namespace);
  const title = `pod/${name}`;
  const watch: HeartbeatPlan['watch'] = (loop, { pod }) =>
    pod && loop.watchObject(pods, pod, `pod ${name}`);
  // Deleting a pod needs its UID, so find out now whether we may read it.
  if (spec.remove) await pods.get(name);
  const removable: HeartbeatPlan['removable'] = ({ pod }) => pod && { resource: pods, object: pod };
  if (!reap) return { spec, title, watch, removable };
  const namespace = await readNamespace(client, spec.namespace).catch(unlessForbidden);
  const arm: HeartbeatPlan['arm'] = async ({ lease, pod }, warnings) => {
    if (pod) {
      warn(await whyReplaced(objectScope({ ...spec, client }), pod));
      const labelled = await labelForReaping(
        client,
        pod,
        namespace && (namespace.metadata.labels ?? {}),
        spec.force,
      );
      warn(typeof labelled === 'string' ? labelled : overruledConsent(namespace, title));
      return typeof labelled === 'string' ? undefined : labelled;
    }
    if (backingOf(lease).podUid === undefined)
      warn(`the Lease is not stamped: pod ${name} may not exist, or the webhook is not running`);
    else if (warnings.length === 0)
      warn(`you may not read pod ${name}, so whether it consents to reaping is unknown`);
    return undefined;
  };
  return { spec, title, namespace, arm, watch, removable };
}

async function planObject(
  client: Client,
  asked: HeartbeatSpec,
  kind: string,
  warn: Warn,
): Promise<HeartbeatPlan> {
  const { force = false } = asked;
  const scope = objectScope({ ...asked, client });
  const object = await readObject(scope, { kind, name: asked.name });
  const [name, title] = [leaseNameFor(object.type, asked.name), titleOf(object)];
  checkPlace(scope, object);
  const [namespace, found] = await Promise.all([
    readNamespace(client, scope.namespace),
    client.leases(scope.namespace).find(name),
  ]);
  // A dry run stores nothing, so any UID stands in for that of a Lease that is yet to be made.
  const standIn = found ?? withMetadata(blankLease(scope.namespace, name), { uid: 'not-yet-made' });
  const isLeftAlone = isKept(object) && !force && !isDependent(object, standIn);
  const {
    kind: verdict,
    goes,
    warning,
  } = isLeftAlone
    ? {
        kind: 'kept',
        goes: false,
        warning: `${title} is kept, and will not be deleted: --force ties it again`,
      }
    : await new Adoption(scope, standIn, force).check(object);
  const isTied = verdict === 'adopt' || verdict === 'adopted';
  return {
    spec: { ...asked, name, owns: ownershipIn(namespace, isTied ? [title] : []) },
    title,
    namespace,
    async arm({ lease }) {
      warn(warning);
      if (goes) warn(overruledConsent(namespace, title));
      const tied =
        isTied && !client.dryRun ? await new Adoption(scope, lease, force).adopt(object) : object;
      return goes ? tied : undefined;
    },
    watch(loop) {
      loop.watchLease();
      loop.watchObject(resourceOf(scope, object.type), object, title);
    },
  };
}

async function planNamespace(
  client: Client,
  arming: Arming,
  warn: Warn,
  signal: AbortSignal | undefined,
): Promise<HeartbeatPlan> {
  const { spec } = arming;
  const title = `namespace/${spec.namespace}`;
  checkLabels(spec.labels ?? {});
  // The long wait comes here, where a signal still ends the command at once.
  const found = await findSettled(client, arming, signal);
  return {
    spec,
    title,
    write: (call) => armNamespace(client, arming, call),
    arm({ namespace }) {
      const isKept = namespace && isKeptNamespace(namespace.metadata);
      if (isKept) warn(`${title} is kept, and will not be deleted: --force arms it again`);
      else if (found && isKeptNamespace(found.metadata))
        warn(`${title} was kept, and --force has armed it again`);
      return Promise.resolve(isKept ? undefined : namespace);
    },
    removable: ({ namespace }) =>
      namespace && {
        resource: client.namespaces(),
        object: namespace,
        stays: ({ metadata }) => !isArmed(metadata),
      },
    // The right to watch a Namespace cannot be given for one alone, but its Lease goes with it.
    watch: (loop) => loop.watchLease(),
  };
}

/** Checks all that can be checked before the Lease is written. It changes nothing. */
export async function planHeartbeat(
  client: Client,
  request: HeartbeatRequest,
): Promise<HeartbeatPlan> {
  const { subject, continuous, signal, onWait = () => undefined, onWarning, ...rest } = request;
  const clientId = continuous ? client.clock.randomHex(12) : undefined;
  const spec = { ...rest, clientId, name: subject.name, forPod: subject.kind === 'pod' };
  const warn: Warn = (text) => text && onWarning?.(text);
  switch (subject.kind) {
    case 'member':
      return { spec, watch: (loop) => subject.watch && loop.watchLease() };
    case 'pod':
      return planPod(client, spec, subject.reap, warn);
    case 'namespace': {
      const inside = { ...spec, namespace: subject.name, name: NAMESPACE_LEASE };
      return planNamespace(
        client,
        { spec: inside, install: await readInstall(client), onWait },
        warn,
        signal,
      );
    }
    case 'object':
      return planObject(client, spec, subject.type, warn);
  }
}
