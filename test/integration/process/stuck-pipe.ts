import { execFileSync } from 'node:child_process';
import { closeSync, constants, openSync, readSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import {
  afterTest,
  leases,
  PLUGIN,
  startCommand,
  tempDirectory,
  until,
  words,
  type Args,
  type CommandOptions,
} from '../../support/index.js';

function repeatUntilItWouldBlock(action: () => unknown) {
  try {
    for (;;) action();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error;
  }
}

/** A named pipe that is full, and that nobody reads until `read` is called. */
export function stuckPipe() {
  const path = join(tempDirectory(), 'pipe');
  execFileSync('mkfifo', [path]);
  const fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  afterTest(() => closeSync(fd));
  const buffer = Buffer.alloc(4096);
  repeatUntilItWouldBlock(() => writeSync(fd, buffer));
  let text = '';
  /** Everything that has been written to it so far. */
  const read = () => {
    repeatUntilItWouldBlock(() => (text += buffer.toString('utf8', 0, readSync(fd, buffer))));
    return text.replaceAll('\0', '');
  };
  return { path, read };
}

/** Starts the plugin with bash's redirections, such as `2>file`. */
export function startRedirected(args: Args, redirections: string, options?: CommandOptions) {
  const script = `exec "$@" ${redirections}`;
  const argv = ['-c', script, 'bash', process.execPath, PLUGIN, ...words(args)];
  return startCommand('bash', argv, { input: null, ...options });
}

/** Waits until the Lease has been written `count` more times. */
export async function untilRenewed(name: string, count = 2, where = leases()) {
  const times = new Set<string>();
  const look = async () => times.add((await where.get(name)).spec!.renewTime!).size > count;
  await until(look, { what: `${count} renewals of ${name}`, timeoutMs: 20_000 });
}
