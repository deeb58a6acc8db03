// The pauses, and the brake's engagements, that are in force, as `reaper status` and `doctor` show them.

import { brakeStateOf } from '../../shared/reaping/brake.js';
import { engagementsOf, pauseFrom, type ObservedServer } from '../../shared/reaping/forecast.js';
import { PAUSE_ALL_LEASE } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import { holderOf, reasonOf } from '../../shared/lease/state.js';
import { formatWait } from '../../shared/text/duration.js';
import { quote } from '../../shared/text/input-error.js';
import type { Now } from '../../shared/time/now.js';

interface InForce {
  /** Absent for the whole cluster. */
  readonly namespace: string | undefined;
  readonly endsInSeconds: number;
}

export interface Restraints {
  readonly pauses: (InForce & { readonly by: string; readonly reason: string | undefined })[];
  readonly holds: (InForce & { readonly silent: number })[];
}

function scopeOf({ metadata }: Lease): string | undefined {
  return metadata.name === PAUSE_ALL_LEASE ? undefined : metadata.namespace;
}

/** Those that bear on `wanted`, or on any namespace. */
export function restraintsOn(
  wanted: string | undefined,
  servers: readonly ObservedServer[],
  ownPauses: readonly (Lease | undefined)[],
  now: Now,
): Restraints {
  const pauseLeases = [...ownPauses, ...servers.map(({ pause }) => pause)].filter(
    (lease) => lease !== undefined,
  );
  const secondsTo = (ms: number): number => Math.ceil((ms - now.monotonicMs) / 1000);
  const applies = ({ namespace, endsInSeconds }: InForce): boolean =>
    endsInSeconds > 0 && (wanted === undefined || (namespace ?? wanted) === wanted);
  const pauseOf = (scope: string | undefined): Lease | undefined =>
    pauseLeases.find((lease) => scopeOf(lease) === scope);
  const pauses = pauseLeases.map((lease) => ({
    namespace: scopeOf(lease),
    endsInSeconds: secondsTo(pauseFrom([lease], now).untilMs),
    by: holderOf(lease),
    reason: reasonOf(lease),
  }));
  const holds = servers
    .flatMap((server) => engagementsOf(server, now))
    .filter(({ returned }) => !returned)
    .map((hold) => {
      const { namespace, silent } = hold;
      const { resumedMs } = pauseFrom([pauseOf(namespace ?? wanted), pauseOf(undefined)], now);
      const { brakedUntilMs } = brakeStateOf([hold], resumedMs, now.monotonicMs);
      return { namespace, endsInSeconds: secondsTo(brakedUntilMs), silent };
    });
  return { pauses: pauses.filter(applies), holds: holds.filter(applies) };
}

export function describeRestraints({ pauses, holds }: Restraints): string[] {
  const where = ({ namespace }: InForce): string =>
    namespace ? `in namespace ${namespace}` : 'in every namespace';
  const left = ({ endsInSeconds }: InForce): string =>
    endsInSeconds === Infinity ? 'ever' : `another ${formatWait(endsInSeconds * 1000)}`;
  return [
    ...pauses.map(
      (pause) =>
        `paused ${where(pause)} for ${left(pause)}, by ${quote(pause.by)}${pause.reason ? ` (${pause.reason})` : ''}`,
    ),
    ...holds.map(
      (hold) =>
        `braked ${where(hold)} for ${left(hold)} at most: ${hold.silent} heartbeats fell silent together`,
    ),
  ];
}
