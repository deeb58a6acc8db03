// The note with which a command says what it has set to be deleted.

import type { KubeObject, Labels } from '../../shared/kube/objects.js';
import { unlessForbidden } from '../../shared/kube/retry.js';
import { isKind } from '../../shared/lease/kind.js';
import type { Lease } from '../../shared/lease/lease.js';
import type { Reapable } from '../../shared/reaping/forecast.js';
import type { Client } from '../../shared/store/client.js';
import type { Invocation } from '../cli/command.js';
import { explain, listTitles } from './explain.js';
import { readReaperStatus } from './reaper-status.js';

type Speaker = Pick<Invocation, 'streams' | 'env'>;

export interface Armed {
  readonly namespace: string;
  /** Undefined if the caller may not read the Namespace. */
  readonly namespaceLabels: Labels | undefined;
  /** As it was last written. */
  readonly lease: Lease;
  /** What goes when it expires, such as `pod/web` or `namespace/pr-42`. */
  readonly what: readonly string[];
  /** For a pod's Lease: the pod as it is after being labelled, if the caller may read it. */
  readonly pod?: KubeObject | undefined;
  /** The command will itself delete it when it ends, as with `--rm`. */
  readonly removes?: boolean | undefined;
}

/** Says what goes and when, or why it will not, or that this cannot be seen. It never rejects. */
export async function announceDeletion(
  { streams, env }: Speaker,
  client: Client,
  { namespace, namespaceLabels, lease, what: titles, pod }: Armed,
): Promise<void> {
  const what = listTitles(titles);
  const status = await readReaperStatus(client, env, namespace, namespaceLabels).catch(
    () => ({ namespace, namespaceLabels, state: 'unknown', pause: undefined }) as const,
  );
  if (isKind(lease, 'pod') && !pod) return;
  const subject: Reapable = pod ? { kind: 'pod', object: pod, lease } : { kind: 'owner', lease };
  const { obstacle, sentence } = explain(subject, status, client.now(), { what });
  if (!obstacle) return streams.note(`${sentence}${client.dryRun ? ' (server dry run)' : ''}.`);
  streams.warn(
    `${obstacle}, so ${what} may outlive the heartbeat: see "kubectl lease reaper status"`,
  );
}

/** Undefined unless the pod is going to be reaped for having no Lease. */
export async function describeDoom(
  client: Client,
  env: Speaker['env'],
  pod: KubeObject,
): Promise<string | undefined> {
  const { name, namespace = '' } = pod.metadata;
  const status = await readReaperStatus(client, env, namespace);
  const subject = { kind: 'pod', object: pod, lease: undefined } as const;
  const { spared, sentence } = explain(subject, status, client.now());
  if (spared) return undefined;
  return `is labelled for reaping, and ${sentence}: "kubectl lease keep pod/${name}" saves it`;
}

/** For a pod whose Lease has been deleted. */
export async function warnIfDoomed(
  { streams, env }: Speaker,
  client: Client,
  { metadata: { name, namespace } }: Lease,
): Promise<void> {
  const pod = await client.pods(namespace).find(name).catch(unlessForbidden);
  const doom = pod && (await describeDoom(client, env, pod));
  if (doom) streams.warn(`pod ${name} ${doom}`);
}
