// `nohup` has SIGHUP ignored, and Node undoes that before any of our code runs. So we go by the other
// traces of `nohup`. A shell script in front of Node could read the setting itself, but the single
// executable can have none, and dash would drop CMD's variables with names such as `a.b`.

import { isatty } from 'node:tty';
import type { Environment } from '../../shared/kube/config/connection.js';
import { STDERR, STDOUT } from '../../shared/output.js';
import { isWriteOnly, targetOf } from './descriptors.js';
import { ignoresHangups } from './process-table.js';

const STDIN = 0;

export function isUnderNohup(env: Environment): boolean {
  // `nohup` takes these off the terminal.
  if (isatty(STDOUT) || isatty(STDERR)) return false;
  // bash and zsh say which program they started.
  if (/(^|\/)nohup$/.test(env._ ?? '')) return true;
  // GNU's replaces a terminal on stdin with a /dev/null that cannot be read.
  if (targetOf(STDIN) === '/dev/null' && isWriteOnly(STDIN)) return true;
  if (targetOf(STDOUT)?.endsWith('/nohup.out')) return true;
  // As in `nohup ./deploy.sh`.
  return ignoresHangups(process.ppid);
}
