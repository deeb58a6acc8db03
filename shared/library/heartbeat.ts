import { HeartbeatSession } from '../heartbeat/session.js';
import { messageOf } from '../kube/errors.js';
import { GC_LABEL } from '../lease/labels.js';
import { openSubject, type HeartbeatRequest, type Named } from '../subjects/index.js';
import { objectScope } from '../subjects/objects/dependents.js';
import { ownerReferences } from '../subjects/owner/new-objects.js';
import { giveTime } from '../subjects/renewal.js';
import { checkTtlSeconds } from '../text/duration.js';
import { InputError } from '../text/input-error.js';
import { checkAnnotations, checkLabels, checkNamespace, checkText } from '../text/names.js';
import { Clock } from '../time/clock.js';
import { withConnection, type CallContext } from './connecting.js';
import { inForeground, openHandle } from './handle.js';
import { LEASE_OPTIONS, refuseUnknownOptions, type OptionNames } from './options.js';
import type { Heartbeat, HeartbeatHandle, HeartbeatOptions, StopOptions } from './types.js';

const HEARTBEAT_OPTIONS: OptionNames<HeartbeatOptions> = {
  ...LEASE_OPTIONS,
  ...{
    pod: true,
    wholeNamespace: true,
    existing: true,
    remove: true,
    ttlSeconds: true,
    holder: true,
    labels: true,
    annotations: true,
    reason: true,
    timeoutMs: true,
    keepOnFailureSeconds: true,
  },
};

const STOP_OPTIONS: OptionNames<StopOptions> = { remove: true, failed: true };

function namedIn(options: HeartbeatOptions): Named {
  const { name, namespace, pod, wholeNamespace, timeoutMs } = options;
  if (timeoutMs !== undefined && !(timeoutMs >= 0))
    throw new InputError('timeoutMs must be 0 or more');
  const holder = options.holder === undefined ? undefined : checkText('holder', options.holder);
  if (options.existing && !wholeNamespace) throw new InputError('existing needs wholeNamespace');
  if (!wholeNamespace)
    return pod ? { kind: 'pod', name, holder, reap: false } : { kind: 'member', name, holder };
  if (pod || holder !== undefined || (namespace ?? name) !== name)
    throw new InputError(
      'with wholeNamespace, name is the Namespace: leave out namespace, pod and holder',
    );
  return { kind: 'namespace', name: checkNamespace(name), timeoutMs };
}

function termsIn(options: HeartbeatOptions): Omit<HeartbeatRequest, 'namespace'> {
  const {
    ttlSeconds,
    labels = {},
    annotations = {},
    reason,
    remove,
    keepOnFailureSeconds,
  } = options;
  if (keepOnFailureSeconds !== undefined) {
    checkTtlSeconds(keepOnFailureSeconds, 1);
    if (!remove) throw new InputError('keepOnFailureSeconds needs remove');
  }
  return {
    remove,
    existing: options.existing,
    // It tells nobody a time, and whether it removes may be decided only as it stops.
    givesTime: false,
    ttlSeconds: ttlSeconds === undefined ? undefined : checkTtlSeconds(ttlSeconds, 1),
    labels: checkLabels(labels, [GC_LABEL]),
    annotations: checkAnnotations(annotations),
    reason: reason === undefined ? undefined : checkText('reason', reason),
  };
}

function runHeartbeat<T>(
  options: HeartbeatOptions,
  work: (heartbeat: Heartbeat) => Promise<T> | T,
  clock?: Clock,
  /** Asked once the work has ended. */
  stopped: () => StopOptions | undefined = () => undefined,
): Promise<T> {
  const use = async ({ client, namespace, onError }: CallContext): Promise<T> => {
    const { signal, keepOnFailureSeconds } = options;
    // What is left behind must not go unsaid for want of a listener.
    const warn = (warning: unknown): void =>
      options.onError ? onError(warning) : process.emitWarning(messageOf(warning));
    const subject = await openSubject(client, namedIn(options), {
      namespace,
      continuous: true,
      signal,
      ...termsIn(options),
      onWait: (text) => onError(new Error(`waiting: ${text}`)),
      onWarning: (text) => warn(new Error(text)),
    });
    const session = await HeartbeatSession.start(client, subject, { signal, onError });
    const scope = objectScope({ client, namespace: subject.terms.namespace });
    const heartbeatOf = (lost: AbortSignal): Heartbeat => ({
      signal: lost,
      namespace: scope.namespace,
      ownerReference: ownerReferences(scope, session.loop, lost),
    });
    const end = async (hasThrown: boolean): Promise<void> => {
      // Work that was cancelled has not failed.
      const { remove = options.remove, failed = hasThrown && !signal?.aborted } = stopped() ?? {};
      const staySeconds = remove && failed ? keepOnFailureSeconds : undefined;
      if (staySeconds && !session.loop.keepAlive.lost.aborted)
        await giveTime(client, session.loop.lease, staySeconds).catch(warn);
      await session.end(remove && !staySeconds).catch(remove ? warn : onError);
    };
    let hasThrown = true;
    try {
      const result = await session.during((lost) => work(heartbeatOf(lost)), signal);
      hasThrown = false;
      return result;
    } finally {
      await end(hasThrown);
    }
  };
  return withConnection(options, use, clock);
}

/**
 * Creates or renews the Lease, keeps renewing it while `work` runs, and returns what `work` returned.
 * Without `remove` the Lease is then left to expire. An outage of the API server never stops the work.
 */
export async function keepHeartbeat<T>(
  options: HeartbeatOptions,
  work: (heartbeat: Heartbeat) => Promise<T> | T,
): Promise<T> {
  refuseUnknownOptions('keepHeartbeat', options, HEARTBEAT_OPTIONS);
  return runHeartbeat(options, work);
}

/** The same as `keepHeartbeat`, from now until `stop`: for a test's `before` and `after` hooks. */
export async function startHeartbeat(options: HeartbeatOptions): Promise<HeartbeatHandle> {
  refuseUnknownOptions('startHeartbeat', options, HEARTBEAT_OPTIONS);
  let asked: StopOptions | undefined;
  const [heartbeat, end] = await openHandle<Heartbeat>((work, clock) =>
    runHeartbeat(options, work, clock, () => asked),
  );
  const stop = async (stopOptions: StopOptions = {}): Promise<void> => {
    refuseUnknownOptions('stop', stopOptions, STOP_OPTIONS);
    asked ??= stopOptions;
    await end();
  };
  return {
    ...heartbeat,
    ownerReference: (...args) => inForeground(heartbeat.ownerReference(...args)),
    stop,
    [Symbol.asyncDispose]: () => stop(),
  };
}
