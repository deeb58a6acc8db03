// The pauses, and the brake's engagements, that are in force, as `reaper status` and `doctor` show them.

import type { Lease } from '../../shared/lease/lease.js';
import { holderOf, reasonOf } from '../../shared/lease/state.js';
import { isAnonymous } from '../../shared/reaping/anonymity.js';
import { applying, brakedUntilMs } from '../../shared/reaping/brake.js';
import {
  engagementsOf,
  pauseFrom,
  waitsOf,
  type ObservedServer,
} from '../../shared/reaping/forecast.js';
import type { Pause } from '../../shared/reaping/pause.js';
import { formatWait } from '../../shared/text/duration.js';
import { quote } from '../../shared/text/input-error.js';
import type { Now } from '../../shared/time/now.js';

const NOT_COUNTING = ', counted once something has expired and some heartbeat gets through';

interface InForce {
  /** Absent for the whole cluster. */
  readonly namespace: string | undefined;
  readonly endsInSeconds: number;
}

export interface Restraints {
  /** Who paused the cluster, and why, is only for those who may read that Lease. */
  readonly pauses: (InForce & { readonly by?: string; readonly reason?: string | undefined })[];
  /** The brake's engagements. */
  readonly holds: (InForce & { readonly silent: number; readonly countingDown: boolean })[];
  /** Where the reaper is waiting to see whether the brake will engage. */
  readonly waits: InForce[];
}

/** Those that bear on `wanted`, or on any namespace. `ownPauses` are those of single namespaces. */
export function restraintsOn(
  wanted: string | undefined,
  servers: readonly ObservedServer[],
  ownPauses: readonly Lease[],
  now: Now,
): Restraints {
  const secondsTo = (ms: number): number => Math.ceil((ms - now.monotonicMs) / 1000);
  const applies = ({ namespace, endsInSeconds }: InForce): boolean =>
    endsInSeconds > 0 && (wanted === undefined || (namespace ?? wanted) === wanted);
  // Beside other servers, what one says of every namespace is true only of its own.
  const scopesOf = ({ namespaces }: ObservedServer): readonly (string | undefined)[] =>
    (servers.length > 1 && namespaces) || [undefined];
  const pauseOf = (
    lease: Lease | Pause,
    namespace: string | undefined,
  ): Restraints['pauses'][number] => ({
    namespace,
    endsInSeconds: secondsTo(pauseFrom([lease], now).untilMs),
    ...('metadata' in lease && { by: holderOf(lease), reason: reasonOf(lease) }),
  });
  const pauses = [
    ...ownPauses.map((lease) => pauseOf(lease, lease.metadata.namespace)),
    ...servers.flatMap((server) => {
      const { pause } = server;
      return typeof pause === 'object'
        ? scopesOf(server).map((scope) => pauseOf(pause, scope))
        : [];
    }),
  ];
  const holds = servers.flatMap((server) =>
    engagementsOf(server, now)
      .filter(({ returned }) => !returned)
      .flatMap((engagement) =>
        (engagement.namespace ? [engagement.namespace] : scopesOf(server)).map((namespace) => {
          const own = ownPauses.find(
            ({ metadata }) => metadata.namespace === (namespace ?? wanted),
          );
          const { resumedMs } = pauseFrom([own, server.pause], now);
          const applied = applying([engagement], resumedMs, now.monotonicMs);
          const endsInSeconds = secondsTo(brakedUntilMs(applied, now.monotonicMs));
          const { silent, leftMs } = engagement;
          return { namespace, endsInSeconds, silent, countingDown: leftMs === undefined };
        }),
      ),
  );
  const waits = servers
    .flatMap((server) => [...waitsOf(server, now)])
    .map(([namespace, ms]) => ({ namespace, endsInSeconds: Math.ceil(ms / 1000) }));
  return {
    pauses: pauses.filter(applies),
    holds: holds.filter(applies),
    waits: waits.filter(applies),
  };
}

export function describeRestraints({ pauses, holds, waits }: Restraints): string[] {
  const where = ({ namespace }: InForce): string =>
    isAnonymous(namespace)
      ? 'in a namespace that you cannot see'
      : namespace
        ? `in namespace ${namespace}`
        : 'in every namespace';
  const left = ({ endsInSeconds }: InForce): string =>
    endsInSeconds === Infinity ? 'ever' : `another ${formatWait(endsInSeconds * 1000)}`;
  return [
    ...pauses.map(
      (pause) =>
        `paused ${where(pause)} for ${left(pause)}${pause.by === undefined ? '' : `, by ${quote(pause.by)}`}${pause.reason ? ` (${pause.reason})` : ''}`,
    ),
    ...holds.map(
      (hold) =>
        `braked ${where(hold)} for ${left(hold)}${hold.countingDown ? ' at most' : NOT_COUNTING}: ${hold.silent} heartbeats fell silent together`,
    ),
    ...waits.map(
      (wait) =>
        `waiting ${where(wait)} for ${left(wait)} at most, to see whether the brake will engage`,
    ),
  ];
}
