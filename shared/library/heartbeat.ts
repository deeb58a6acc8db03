import { HeartbeatSession } from '../heartbeat/session.js';
import { messageOf } from '../kube/errors.js';
import { GC_LABEL } from '../lease/labels.js';
import { openSubject, type Named } from '../subjects/index.js';
import { objectScope } from '../subjects/objects/dependents.js';
import { ownerReferences } from '../subjects/owner/new-objects.js';
import { checkTtlSeconds } from '../text/duration.js';
import { InputError } from '../text/input-error.js';
import { checkLabels, checkNamespace, checkText } from '../text/names.js';
import { Clock } from '../time/clock.js';
import { withConnection, type CallContext } from './connecting.js';
import { inForeground, openHandle } from './handle.js';
import { LEASE_OPTIONS, refuseUnknownOptions, type OptionNames } from './options.js';
import type { Heartbeat, HeartbeatHandle, HeartbeatOptions } from './types.js';

const HEARTBEAT_OPTIONS: OptionNames<HeartbeatOptions> = {
  ...LEASE_OPTIONS,
  ...{
    pod: true,
    wholeNamespace: true,
    remove: true,
    ttlSeconds: true,
    holder: true,
    labels: true,
  },
};

function namedIn(options: HeartbeatOptions): Named {
  const { name, namespace, pod, wholeNamespace } = options;
  const holder = options.holder === undefined ? undefined : checkText('holder', options.holder);
  if (!wholeNamespace)
    return pod ? { kind: 'pod', name, holder, reap: false } : { kind: 'member', name, holder };
  if (pod || holder !== undefined || (namespace ?? name) !== name)
    throw new InputError(
      'with wholeNamespace, name is the Namespace: leave out namespace, pod and holder',
    );
  return { kind: 'namespace', name: checkNamespace(name) };
}

function runHeartbeat<T>(
  options: HeartbeatOptions,
  work: (heartbeat: Heartbeat) => Promise<T> | T,
  clock?: Clock,
): Promise<T> {
  const use = async ({ client, namespace, onError }: CallContext): Promise<T> => {
    const { ttlSeconds, labels = {}, remove, signal } = options;
    // What is left behind must not go unsaid for want of a listener.
    const warn = (warning: unknown): void =>
      options.onError ? onError(warning) : process.emitWarning(messageOf(warning));
    const subject = await openSubject(client, namedIn(options), {
      namespace,
      continuous: true,
      remove,
      signal,
      ttlSeconds: ttlSeconds === undefined ? undefined : checkTtlSeconds(ttlSeconds, 1),
      labels: checkLabels(labels, [GC_LABEL]),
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
    try {
      return await session.during((lost) => work(heartbeatOf(lost)), signal);
    } finally {
      await session.end(remove).catch(remove ? warn : onError);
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
  const [heartbeat, stop] = await openHandle<Heartbeat>((work, clock) =>
    runHeartbeat(options, work, clock),
  );
  return {
    ...heartbeat,
    ownerReference: (...args) => inForeground(heartbeat.ownerReference(...args)),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
