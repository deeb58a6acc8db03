import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** Where the system doesn't tell, the group. */
  readonly session: number;
  /** With the pid, it names one process for ever. */
  readonly started: string;
}

function readProc(pid: number | string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'latin1');
  } catch {
    // It has just ended, or belongs to another user.
    return '';
  }
}

function fromProc(pid: string): ProcessEntry[] {
  const stat = /^\d+$/.test(pid) ? readProc(pid, 'stat') : '';
  // The command's name comes first, and may hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [state = '', parent, group, session] = fields;
  // A process whose first thread has ended shows as a zombie while its other threads work.
  if (stat === '' || (/[ZX]/.test(state) && Number(fields[17]) <= 1)) return [];
  const started = fields[19] ?? '';
  return [
    {
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      session: Number(session),
      started,
    },
  ];
}

export function processesFromPs(): ProcessEntry[] {
  const table = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,pgid=,stat=,lstart='], {
    encoding: 'utf8',
  });
  return table.split('\n').flatMap((line) => {
    const [pid, parent, group, state = 'Z', ...started] = line.trim().split(/\s+/);
    if (state.startsWith('Z')) return [];
    const ids = { pid: Number(pid), parent: Number(parent), group: Number(group) };
    return [{ ...ids, session: ids.group, started: started.join(' ') }];
  });
}

/** Every process that can still act. */
export function runningProcesses(): ProcessEntry[] {
  return process.platform === 'linux' ? readdirSync('/proc').flatMap(fromProc) : processesFromPs();
}

/** Only Linux tells. */
export function environmentHas(pid: number, text: string): boolean {
  return readProc(pid, 'environ').includes(text);
}
