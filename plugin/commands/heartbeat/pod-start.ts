import { Informer } from '../../../shared/kube/informer.js';
import type { Pod } from '../../../shared/kube/kinds.js';
import { Wait, type Look } from '../../../shared/kube/wait.js';
import type { Client } from '../../../shared/store/client.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { changesOnly, retryWarnings, type Streams } from '../../output/streams.js';

/** The kubelet would go on retrying these, but a person at a terminal wants to know now. */
const HOPELESS = /^(ErrImage.*|ImagePullBackOff|InvalidImageName|CreateContainer.*Error)$/;

export interface PodStartOptions {
  readonly signal: AbortSignal;
  readonly timeoutMs: number;
  readonly streams: Streams;
}

function explain(why: { reason?: string; message?: string } | undefined): string | undefined {
  return [why?.reason, why?.message].filter(Boolean).join(': ') || undefined;
}

interface Progress {
  readonly isRunning: boolean;
  readonly hasFailed: boolean;
  readonly cause: string | undefined;
}

function progressOf(status: Pod['status'] = {}): Progress {
  const { running, terminated, waiting } = status.containerStatuses?.[0]?.state ?? {};
  const unmet = status.conditions?.find((condition) => condition.status === 'False');
  const isHopeless = status.phase === 'Failed' || HOPELESS.test(waiting?.reason ?? '');
  return {
    isRunning: Boolean(running),
    hasFailed: Boolean(terminated) || isHopeless,
    cause: explain(terminated ?? waiting ?? unmet ?? status),
  };
}

/** Returns when the pod's one container runs, or when `signal` aborts. */
export async function untilRunning(
  client: Client,
  first: Pod,
  { signal, timeoutMs, streams }: PodStartOptions,
): Promise<void> {
  const { name, namespace = '' } = first.metadata;
  const wait = new Wait(client, { waitMs: timeoutMs, signal, onError: retryWarnings(streams) });
  const informer = new Informer(client.wholePods(namespace), {
    ...wait.handlers,
    name,
    transform: (pod) => pod,
  });
  const note = changesOnly(streams);
  let why: string | undefined;
  void informer.put(first).run(wait.signal);
  const look: Look<object> = async (fresh, call) => {
    if (fresh) await informer.refresh(call);
    const { isRunning, hasFailed, cause } = progressOf(informer.values()[0]?.status);
    if (isRunning) return {};
    why = cause;
    if (hasFailed) throw new Error(`pod ${name} cannot start: ${why ?? 'it failed'}`);
    if (why) note(`Waiting for the pod: ${why}`);
    return Infinity;
  };
  try {
    if (await wait.until(look)) return;
  } catch (error) {
    if (signal.aborted) return;
    throw error;
  }
  throw new Failure(EXIT.busy, `timed out: pod ${name} has not started: ${why ?? 'it is pending'}`);
}
