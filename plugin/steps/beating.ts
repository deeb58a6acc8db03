// A heartbeat beside some work: what `heartbeat` and `shell` share.

import type { Announced } from '../../shared/coordination/announce.js';
import { heartbeat } from '../../shared/coordination/heartbeat.js';
import type { Client } from '../../shared/kube/client.js';
import { messageOf } from '../../shared/kube/errors.js';
import type { Presence } from '../../shared/lease/presence.js';
import { EXIT, Failure } from '../exit.js';
import type { Streams } from '../output/streams.js';

export interface Beating {
  readonly client: Client;
  readonly want: Presence;
  readonly first: Announced;
  readonly streams: Streams;
  readonly intervalMs?: number | undefined;
}

/** `work` gets a signal that aborts when the pod or the Lease is lost, and must then end. */
export async function whileBeating(
  { client, want, first, streams, intervalMs }: Beating,
  work: (lost: AbortSignal) => Promise<number>,
): Promise<number> {
  const done = new AbortController();
  const lost = new AbortController();
  let failing: string | undefined;
  const beating = heartbeat(client, want, first, {
    signal: done.signal,
    intervalMs,
    onError(error) {
      if (failing !== messageOf(error))
        streams.warn(`cannot renew, trying again: ${messageOf(error)}`);
      failing = messageOf(error);
    },
    onRenewed() {
      if (failing !== undefined) streams.note(`Renewed lease ${want.name} again.`);
      failing = undefined;
    },
  }).then((end) => {
    if (end.kind === 'lost') lost.abort(new Failure(EXIT.lost, end.why));
  });
  try {
    return await work(lost.signal);
  } finally {
    done.abort();
    await beating;
    lost.signal.throwIfAborted();
  }
}
