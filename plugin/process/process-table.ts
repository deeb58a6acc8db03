import { execFileSync } from 'node:child_process';
import { closeSync, openSync, readdirSync, readFileSync, readSync } from 'node:fs';

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** Where the system doesn't tell, the group. */
  readonly session: number;
  /** It orders processes, and with the pid it names one for ever. */
  readonly started: number;
}

/** A process can fork and end between the listing and the reading, so the listing is repeated. */
const MAX_LISTINGS = 4;
/** The fields that are needed come well within this. */
const statBytes = Buffer.alloc(512);

/** Every hand-over of a lock waits for a scan, so this does without readFileSync's extra system calls. */
function readStat(pid: string): string {
  let fd: number | undefined;
  try {
    fd = openSync(`/proc/${pid}/stat`, 'r');
    return statBytes.toString('latin1', 0, readSync(fd, statBytes));
  } catch {
    // It has just ended.
    return '';
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

function fromProc(pid: string): ProcessEntry[] {
  const stat = readStat(pid);
  // The command's name comes first, and may hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ', 20);
  const [state = '', parent, group, session] = fields;
  // A process whose first thread has ended shows as a zombie while its other threads work.
  if (stat === '' || (/[ZX]/.test(state) && Number(fields[17]) <= 1)) return [];
  const ids = { pid: Number(pid), parent: Number(parent), group: Number(group) };
  return [{ ...ids, session: Number(session), started: Number(fields[19]) }];
}

export function processesFromPs(): ProcessEntry[] {
  const table = execFileSync('ps', ['-A', '-o', 'pid=,ppid=,pgid=,stat=,lstart='], {
    encoding: 'utf8',
    env: { PATH: process.env.PATH, LC_ALL: 'C' },
  });
  return table.split('\n').flatMap((line) => {
    const [pid, parent, group, state = 'Z', ...started] = line.trim().split(/\s+/);
    if (state.startsWith('Z')) return [];
    const ids = { pid: Number(pid), parent: Number(parent), group: Number(group) };
    return [{ ...ids, session: ids.group, started: Date.parse(started.join(' ')) }];
  });
}

function processesFromProc(): ProcessEntry[] {
  const entries: ProcessEntry[] = [];
  const read = new Set<string>();
  for (let listings = 0; listings < MAX_LISTINGS; listings++) {
    const pids = readdirSync('/proc').filter((name) => Number(name) > 0 && !read.has(name));
    if (pids.length === 0) break;
    for (const pid of pids) read.add(pid);
    entries.push(...pids.flatMap(fromProc));
  }
  return entries;
}

/** Throws unless /proc lists this process, and by the pids that our signals go by. */
export function checkProcessTable(): void {
  if (process.platform !== 'linux') return;
  const refusal = (why: string, cause?: unknown): Error =>
    new Error(
      `cannot keep track of a command's processes: ${why}. Mount one, as "unshare --mount-proc" or "mount -t proc proc /proc" does`,
      { cause },
    );
  let status: string;
  try {
    status = readFileSync('/proc/self/status', 'latin1');
  } catch (cause) {
    throw refusal('there is no /proc for this PID namespace', cause);
  }
  // NSpid has our pid in each namespace, from that of /proc down to our own. Not every kernel has it.
  const pids = (/^NSpid:(.*)/m.exec(status) ?? /^Pid:(.*)/m.exec(status))?.[1]?.trim();
  if (pids !== String(process.pid)) throw refusal('/proc belongs to another PID namespace');
}

/** Every process that can still act. */
export function runningProcesses(): ProcessEntry[] {
  return process.platform === 'linux' ? processesFromProc() : processesFromPs();
}

/** Only Linux tells. */
export function environmentHas(pid: number, text: string): boolean {
  try {
    return readFileSync(`/proc/${pid}/environ`, 'latin1').includes(text);
  } catch {
    // It has just ended, or belongs to another user.
    return false;
  }
}

/** Only Linux tells. */
export function hasTitle(pid: number, title: string): boolean {
  return readStat(String(pid)).includes(`(${title})`);
}
