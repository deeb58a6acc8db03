// A heartbeat beside some work: what `heartbeat` and `shell` share.

import type { Renewal } from '../../../shared/heartbeat/create-or-renew.js';
import { heartbeat } from '../../../shared/heartbeat/loop.js';
import type { Client } from '../../../shared/kube/client.js';
import { messageOf } from '../../../shared/kube/errors.js';
import type { HeartbeatSpec } from '../../../shared/lease/heartbeat.js';
import { EXIT, Failure } from '../../cli/exit.js';
import type { Streams } from '../../output/streams.js';

export interface Beating {
  readonly client: Client;
  readonly spec: HeartbeatSpec;
  readonly first: Renewal;
  readonly streams: Streams;
  readonly intervalMs?: number | undefined;
}

/** `work` gets a signal that aborts when the pod or the Lease is lost, and must then end. */
export async function whileBeating(
  { client, spec, first, streams, intervalMs }: Beating,
  work: (lost: AbortSignal) => Promise<number>,
): Promise<number> {
  const done = new AbortController();
  const lost = new AbortController();
  let failing: string | undefined;
  const beating = heartbeat(client, spec, first, {
    signal: done.signal,
    intervalMs,
    onError(error) {
      if (failing !== messageOf(error))
        streams.warn(`cannot renew, trying again: ${messageOf(error)}`);
      failing = messageOf(error);
    },
    onRenewed() {
      if (failing !== undefined) streams.note(`Renewed lease ${spec.name} again.`);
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
