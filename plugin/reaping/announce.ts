// The note with which a command says what it has set to be deleted.

import type { KubeObject, Labels } from '../../shared/kube/objects.js';
import { durationMsOf } from '../../shared/lease/expiry.js';
import type { Lease } from '../../shared/lease/lease.js';
import type { Client } from '../../shared/store/client.js';
import { formatDuration } from '../../shared/text/duration.js';
import type { Invocation } from '../cli/command.js';
import { describePause, namedServer, obstacleIn, readOutlook } from './outlook.js';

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
  { streams, env }: Pick<Invocation, 'streams' | 'env'>,
  client: Client,
  armed: Armed,
): Promise<void> {
  const what = armed.what.join(', ');
  const outlook = await Promise.resolve()
    .then(() => readOutlook(client, namedServer(env), armed))
    .catch(() => undefined);
  const why = outlook && (obstacleIn(outlook) ?? describePause(outlook, client.now()));
  if (why)
    return streams.warn(
      `${why}, so ${what} may outlive the heartbeat: see "kubectl lease reaper status"`,
    );
  const verb = client.dryRun ? 'would' : 'will';
  const doubt = outlook?.reaper.state === 'running' ? '' : ', if a reaper is running';
  const ttl = formatDuration(durationMsOf(armed.lease));
  streams.note(`${what} ${verb} be deleted in ${ttl} unless renewed${doubt}.`);
}
