import { execFileSync } from 'node:child_process';
import { TICKET_LABEL } from '../../../shared/lease/labels.js';
import { leases, startLease, until, type CommandOptions } from '../../support/index.js';

export const sh = (script: string) => ['--', 'sh', '-c', script];

/** Starts `run`, whose script must print `up PID...`, and waits for that line. */
export async function startHolder(
  args: string,
  script = 'echo up $$; read line',
  options?: CommandOptions,
) {
  const holder = startLease(['run', ...args.split(' '), ...sh(script)], {
    input: null,
    ...options,
  });
  const [, pids] = await holder.waitFor(/^up ([\d ]+)\n/m);
  const finish = () => {
    holder.write('\n');
    return holder.exited;
  };
  return Object.assign(holder, { pids: pids.split(' ').map(Number), finish });
}

export async function holderOf(name: string) {
  return (await leases().find(name))?.spec?.holderIdentity;
}

export async function tickets() {
  return (await leases().list({ labelSelector: TICKET_LABEL })).items;
}

export function untilQueued(count: number) {
  return until(async () => (await tickets()).length === count, { what: `${count} tickets` });
}

/** The watchdog is CMD's parent. */
export function parentOf(pid: number) {
  return Number(execFileSync('ps', ['-o', 'ppid=', '-p', String(pid)], { encoding: 'utf8' }));
}
