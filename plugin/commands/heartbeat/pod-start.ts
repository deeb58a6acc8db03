import type { Client } from '../../../shared/kube/client.js';
import { follow } from '../../../shared/kube/informer.js';
import type { Pod } from '../../../shared/kube/kinds.js';
import { childController, Notifier } from '../../../shared/time/clock.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { changesOnly, type Streams } from '../../output/streams.js';

/** The kubelet would go on retrying these, but a person at a terminal wants to know now. */
const HOPELESS = /^(ErrImage.*|ImagePullBackOff|InvalidImageName|CreateContainer.*Error)$/;

export interface Patience {
  readonly signal: AbortSignal;
  readonly timeoutMs: number;
  readonly streams: Streams;
}

function explain(why: { reason?: string; message?: string } | undefined): string | undefined {
  return [why?.reason, why?.message].filter(Boolean).join(': ') || undefined;
}

/** Returns when the pod's one container runs, or when `signal` aborts. */
export async function untilRunning(
  client: Client,
  first: Pod,
  { signal, timeoutMs, streams }: Patience,
): Promise<void> {
  const { name, namespace = '' } = first.metadata;
  const watching = childController(signal);
  const notifier = new Notifier();
  const note = changesOnly(streams);
  const endMs = client.now().monotonicMs + timeoutMs;
  let { status } = first;
  const seen = (pod: Pod | undefined): void => {
    status = pod?.status;
    notifier.notify();
  };
  void follow(client.wholePods(namespace), name, { seen }, { signal: watching.signal });
  try {
    while (!signal.aborted) {
      const state = status?.containerStatuses?.[0]?.state;
      if (state?.running) return;
      const why = explain(
        state?.terminated ??
          state?.waiting ??
          status?.conditions?.find((condition) => condition.status === 'False') ??
          status,
      );
      if (
        state?.terminated ||
        status?.phase === 'Failed' ||
        HOPELESS.test(state?.waiting?.reason ?? '')
      ) {
        throw new Error(`pod ${name} cannot start: ${why ?? 'it failed'}`);
      }
      const leftMs = endMs - client.now().monotonicMs;
      if (leftMs <= 0)
        throw new Failure(
          EXIT.busy,
          `timed out: pod ${name} has not started: ${why ?? 'it is pending'}`,
        );
      if (why) note(`Waiting for the pod: ${why}`);
      await notifier.wait(leftMs, signal);
    }
  } finally {
    watching.abort();
  }
}
