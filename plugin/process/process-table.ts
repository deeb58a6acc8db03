import { spawnSync } from 'node:child_process';
import { closeSync, openSync, readdirSync, readFileSync, readSync } from 'node:fs';
import { codeOf } from '../../shared/text/error-text.js';

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** Where the system doesn't tell, the group. */
  readonly session: number;
  /** With the pid it names a process for ever. `ps` gives it in whole seconds. */
  readonly started: number;
}

const CANNOT_TRACK = "cannot keep track of a command's processes";
/** A process can fork and end between the listing and the reading, so the listing is repeated. */
const MAX_LISTINGS = 4;
/** The fields that are needed come well within this. */
const statBytes = Buffer.alloc(2048);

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

/** From the state on. The command's name comes before it, and may hold spaces and brackets. */
function fieldsOf(stat: string, count: number): string[] {
  return stat.slice(stat.lastIndexOf(')') + 2).split(' ', count);
}

function fromProc(pid: string): ProcessEntry[] {
  const stat = readStat(pid);
  const fields = fieldsOf(stat, 20);
  const [state = '', parent, group, session] = fields;
  // A process whose first thread has ended shows as a zombie while its other threads work.
  if (stat === '' || (/[ZX]/.test(state) && Number(fields[17]) <= 1)) return [];
  const ids = { pid: Number(pid), parent: Number(parent), group: Number(group) };
  return [{ ...ids, session: Number(session), started: Number(fields[19]) }];
}

/** The lines that `ps` prints. */
function ps(...args: string[]): string[] {
  const env = { PATH: process.env.PATH, LC_ALL: 'C' };
  for (let attempts = 1; ; attempts++) {
    const options = { env, encoding: 'utf8', maxBuffer: Infinity } as const;
    const { stdout, status, signal, error } = spawnSync('ps', args, options);
    if (status === 0) return stdout.split('\n');
    // Ctrl-C reaches it too.
    if (signal && attempts < MAX_LISTINGS) continue;
    const fault = error?.message ?? signal ?? `exit code ${status}`;
    const why = codeOf(error) === 'ENOENT' ? 'ps was not found' : `ps failed with ${fault}`;
    throw new Error(`${CANNOT_TRACK}: ${why}`, { cause: error });
  }
}

export function processesFromPs(): ProcessEntry[] {
  return ps('-A', '-o', 'pid=,ppid=,pgid=,stat=,lstart=').flatMap((line) => {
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

/** Throws unless the table lists this process, and by the pids that our signals go by. */
export function checkProcessTable(): void {
  if (process.platform !== 'linux') return void ps('-p', String(process.pid));
  const refusal = (why: string, cause?: unknown): Error =>
    new Error(
      `${CANNOT_TRACK}: ${why}. Mount one, as "unshare --mount-proc" or "mount -t proc proc /proc" does`,
      { cause },
    );
  let status: string;
  try {
    status = readFileSync('/proc/self/status', 'utf8');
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

/** Empty if it has just ended, or belongs to another user. */
function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch {
    return '';
  }
}

/** Those of `entries` that were started with `text` in their environment. */
export function withEnvironment(entries: readonly ProcessEntry[], text: string): ProcessEntry[] {
  if (process.platform === 'linux' || entries.length === 0)
    return entries.filter(({ pid }) => readProc(pid, 'environ').includes(text));
  const lines = ps('axeww', '-o', 'pid=,command=').filter((line) => line.includes(text));
  const pids = new Set(lines.map((line) => parseInt(line)));
  return entries.filter(({ pid }) => pids.has(pid));
}

/** Only Linux tells. SIGHUP is the lowest bit of the mask. */
export function ignoresHangups(pid: number): boolean {
  return /^SigIgn:\s*\w*[13579bdf]$/m.test(readProc(pid, 'status'));
}

/** The signal that killed a child which is not yet reaped, or else 0. Only Linux tells. */
export function fatalSignalOf(pid: number): number {
  const fields = fieldsOf(readStat(String(pid)), 50);
  return fields[0] === 'Z' ? Number(fields[49]) & 0x7f : 0;
}

/** Only Linux tells. */
export function hasTitle(pid: number, title: string): boolean {
  return readStat(String(pid)).includes(`(${title})`);
}
