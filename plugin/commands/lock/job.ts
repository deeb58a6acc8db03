// All of one user's scripts on one host share the default holder. So a hold in that name records
// the processes that it was acquired under, by which its script is told from the others.

import { JOB_ANNOTATION } from '../../../shared/lease/labels.js';
import type { Lease } from '../../../shared/lease/lease.js';
import { quote } from '../../../shared/text/input-error.js';
import { EXIT, Failure } from '../../cli/exit.js';
import { runningProcesses, type ProcessEntry } from '../../process/process-table.js';
import type { Holder } from './holder.js';

const MAX_ANCESTORS = 32;

function idOf({ pid, started }: ProcessEntry): string {
  return `${pid}@${started}`;
}

/** Process `pid`, then its parent, and so on. */
function lineageOf(pid: number, table: readonly ProcessEntry[]): ProcessEntry[] {
  const byPid = new Map(table.map((entry) => [entry.pid, entry]));
  const lineage: ProcessEntry[] = [];
  for (let entry = byPid.get(pid); entry; entry = byPid.get(entry.parent)) {
    lineage.push(entry);
    byPid.delete(entry.pid);
  }
  return lineage;
}

/** The process group of `pid`, and its ancestors, the nearest first. */
export function jobOf(pid: number, table: readonly ProcessEntry[]): string | undefined {
  const [self, ...ancestors] = lineageOf(pid, table);
  return self && [self.group, ...ancestors.slice(0, MAX_ANCESTORS).map(idOf)].join(' ');
}

/**
 * The process whose job has the lock, unless `pid` is part of that job. It is the nearest of the
 * recorded ones that still runs: the script, or if that was one step, whatever runs the steps.
 */
export function otherJobOf(
  job: string,
  pid: number,
  table: readonly ProcessEntry[],
): number | undefined {
  const [group, ...ancestors] = job.split(' ');
  const byId = new Map(table.map((entry) => [idOf(entry), entry]));
  const nearest = ancestors.find((id) => byId.has(id));
  const lineage = lineageOf(pid, table);
  if (nearest === undefined || lineage.some((entry) => idOf(entry) === nearest)) return undefined;
  // A script may end, and leave the release to a child in the background.
  const inGroup = lineage.filter((entry) => String(entry.group) === group);
  const isOrphan = inGroup.length > 0 && inGroup.every((entry) => entry.pid !== entry.group);
  return isOrphan && nearest !== ancestors[0] ? undefined : byId.get(nearest)?.pid;
}

/** Only a command that runs something needs `/proc` or `ps`. Without them, the name alone counts. */
function processTable(): ProcessEntry[] {
  try {
    return runningProcesses();
  } catch {
    return [];
  }
}

export function thisJob(): string | undefined {
  return jobOf(process.pid, processTable());
}

/** `lease` is held in the holder's name. Throws if that is only because the name is the default. */
export function checkIsThisJob(lease: Lease, holder: Holder): void {
  const job = lease.metadata.annotations?.[JOB_ANNOTATION];
  const pid = job && !holder.explicit && otherJobOf(job, process.pid, processTable());
  if (!pid) return;
  throw new Failure(
    EXIT.busy,
    `lock ${lease.metadata.name} is held by another job of ${quote(holder.name)}, which acquired it under process ${pid}. If it is yours all the same, give that name with --holder`,
  );
}
