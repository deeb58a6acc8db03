// The note with which a command says what it has set to be deleted.

import { hasRemovingClient } from '../../shared/heartbeat/rules/clients.js';
import type { KubeObject } from '../../shared/kube/objects.js';
import { unlessForbidden } from '../../shared/kube/retry.js';
import { isKind } from '../../shared/lease/kind.js';
import type { Lease } from '../../shared/lease/lease.js';
import type { Reapable, ReaperStatus } from '../../shared/reaping/forecast.js';
import type { Client } from '../../shared/store/client.js';
import { dependentNamesOf } from '../../shared/subjects/owner/rules/dependent-names.js';
import type { Invocation } from '../cli/command.js';
import { dryRunSuffix } from '../output/objects.js';
import { presumedFrom } from './armed-namespace.js';
import { explain, listTitles } from './explain.js';
import { OwnerTree } from './owner-tree.js';
import { readReaperStatus } from './reaper-status.js';

type Speaker = Pick<Invocation, 'streams' | 'env'>;

/** A command's work, or its exit, waits for these reads. */
const LOOKUP = { timeoutMs: 2000 };

export interface Armed {
  readonly namespace: string;
  /** As it was last written. */
  readonly lease: Lease;
  /** What goes when it expires, such as `pod/web`. With none, an owner's own record is told. */
  readonly what: readonly string[];
  /** For a pod's Lease: the pod as it is after being labelled. */
  readonly pod?: KubeObject | undefined;
  /** The command will itself delete it when it ends, as with `--rm`. */
  readonly removes?: boolean | undefined;
}

function subjectOf({ lease, pod }: Armed, { armed }: ReaperStatus, isDryRun: boolean): Reapable {
  if (pod) return { kind: 'pod', object: pod, lease };
  if (!isKind(lease, 'namespace')) return { kind: 'owner', lease };
  const object = (isDryRun ? undefined : armed?.object) ?? presumedFrom(lease);
  return { kind: 'namespace', isServers: false, right: 'unknown', ...armed, object, lease };
}

/** Says what goes and when, or why it will not, or that this cannot be seen. It never rejects. */
export async function announceDeletion(
  { streams, env }: Speaker,
  client: Client,
  armed: Armed,
): Promise<void> {
  const { namespace, lease, what: titles, pod, removes } = armed;
  if (!pod && !isKind(lease, 'owner', 'namespace')) return;
  const owned = listTitles(dependentNamesOf(lease));
  const what =
    listTitles(titles) || `lease ${lease.metadata.name}${owned && `, which owns ${owned},`}`;
  const lookup = { ...LOOKUP, hasLease: isKind(lease, 'namespace') };
  const status = await readReaperStatus(client, env, namespace, lookup).catch(
    () => ({ namespace, namespaceLabels: undefined, state: 'unknown', pause: 'unknown' }) as const,
  );
  const subject = subjectOf(armed, status, client.dryRun);
  const { obstacle, isStopped, why, sentence } = explain(subject, status, client.now(), {
    what,
    verb: 'deleted',
  });
  const see = 'see "kubectl lease reaper status"';
  if (!obstacle) streams.note(`${sentence}${dryRunSuffix(client.dryRun)}.`);
  else if (isStopped && subject.kind === 'namespace')
    streams.warn(`namespace/${namespace} is armed, but ${why}`);
  else if (isStopped && removes)
    streams.warn(`${obstacle}, so ${what} may stay if this command is killed: ${see}`);
  else if (!removes) streams.warn(`${obstacle}, so ${what} may outlive the heartbeat: ${see}`);
  else
    streams.warn(
      `${obstacle}, but that stops only the server: this command still deletes ${what} when it ends`,
    );
}

/** For a time that was announced, and that no claim on the Lease protects. */
export function noteRemover({ streams }: Speaker, lease: Lease): void {
  if (hasRemovingClient(lease)) streams.note('A running "heartbeat --rm" may delete that sooner.');
}

/** Undefined unless the pod or other object, which has no Lease of its own, is going to be deleted. */
export async function describeDoom(
  client: Client,
  env: Speaker['env'],
  pod: KubeObject,
): Promise<string | undefined> {
  const { name, namespace = '' } = pod.metadata;
  const [status, goesWith] = await Promise.all([
    readReaperStatus(client, env, namespace),
    new OwnerTree({ client, namespace }).leaseOf(pod),
  ]);
  const subject = { kind: 'pod', object: pod, lease: undefined } as const;
  const { spared, carrier, sentence } = explain(subject, status, client.now(), { goesWith });
  if (spared) return undefined;
  const saved =
    carrier === 'namespace' ? `namespace/${namespace}` : (goesWith?.metadata.name ?? `pod/${name}`);
  return `${carrier ? '' : 'it is labelled for reaping: '}${sentence}; "kubectl lease keep ${saved}" saves it`;
}

/** For a pod whose Lease has been deleted. */
export async function warnIfDoomed(
  { streams, env }: Speaker,
  client: Client,
  { metadata: { name, namespace } }: Lease,
): Promise<void> {
  const pod = await client.pods(namespace).find(name).catch(unlessForbidden);
  const doom = pod && (await describeDoom(client, env, pod));
  if (doom) streams.warn(`pod ${name} has no Lease now, but ${doom}`);
}
