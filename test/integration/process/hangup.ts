import { readFileSync, writeFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterTest, isAlive, startCommand, tempDirectory, until } from '../../support/index.js';
import { holderOf } from '../lock/holders.js';

/** It says that it is up, and ends well once the file `go` is there. */
const COMMAND = 'echo $$ >$1.up; until [ -e go ]; do sleep .05; done; touch $1.done';

/**
 * Types each line in a terminal, with RUN for the arguments of a `run`, and then closes the terminal.
 * Returns whether each command went on to its end.
 */
export async function finishedAfterHangup(lines: string[], env = {}) {
  const cwd = tempDirectory();
  const read = (name: string) =>
    existsSync(join(cwd, name)) && readFileSync(join(cwd, name), 'utf8');
  writeFileSync(join(cwd, 'command.sh'), COMMAND);
  const terminal = startCommand(
    'script',
    ['-qec', 'exec bash --norc --noprofile -i', '/dev/null'],
    {
      input: null,
      cwd,
      env: { SHELL: '/bin/sh', HISTFILE: '/dev/null', ...env },
    },
  );
  // The last job has no `nohup`. Its death shows that the hangup has been passed on.
  const typed = [...lines, 'kubectl lease RUN >log 2>&1 </dev/null &'];
  const names = typed.map((_, index) => `x${index}`);
  for (const [index, name] of names.entries())
    terminal.write(`${typed[index].replace('RUN', `run ${name} -- sh command.sh ${name}`)}\n`);
  const pids = await Promise.all(
    names.map(async (name) => Number(await until(() => read(`${name}.up`)))),
  );
  afterTest(() => pids.filter(isAlive).forEach((pid) => process.kill(pid, 'SIGKILL')));
  const untilFree = (name: string) => until(async () => (await holderOf(name)) === '');
  terminal.kill('SIGKILL');
  await untilFree(names.pop()!);
  writeFileSync(join(cwd, 'go'), '');
  await Promise.all(names.map(untilFree));
  return names.map((name) => read(`${name}.done`) !== false);
}
