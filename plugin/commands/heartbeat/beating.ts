// A heartbeat beside some work, and the clean-up after it: what `heartbeat` and `shell` share.

import type { BeatOptions } from '../../../shared/heartbeat/loop.js';
import { deletePod } from '../../../shared/heartbeat/pods.js';
import { messageOf } from '../../../shared/kube/errors.js';
import type { KubeObject } from '../../../shared/kube/objects.js';
import type { Client } from '../../../shared/store/client.js';
import type { Streams } from '../../output/streams.js';

export const CLEAN_UP = { timeoutMs: 5000 };

/** Tells of each new fault, and of the recovery. */
export function reportRenewals(streams: Streams, name: string): BeatOptions {
  let failing: string | undefined;
  return {
    onError(error) {
      if (failing !== messageOf(error))
        streams.warn(`cannot renew, trying again: ${messageOf(error)}`);
      failing = messageOf(error);
    },
    onRenewed() {
      if (failing !== undefined) streams.note(`Renewed lease ${name} again.`);
      failing = undefined;
    },
  };
}

export async function removePod(client: Client, pod: KubeObject, streams: Streams): Promise<void> {
  const outcome = await deletePod(client, pod, CLEAN_UP);
  if (outcome !== 'gone') streams.note(`pod/${pod.metadata.name} ${outcome}`);
}
