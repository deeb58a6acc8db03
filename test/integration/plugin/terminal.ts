import { startCommand, type CommandOptions } from '../../support/index.js';

/** Runs a shell command line on a pseudo-terminal, whose output all arrives as stdout. */
export function startOnTerminal(line: string, options: CommandOptions = {}) {
  const args =
    process.platform === 'darwin'
      ? ['-q', '/dev/null', 'sh', '-c', line]
      : ['-qefc', line, '/dev/null'];
  const env = { TERM: 'xterm', SHELL: '/bin/sh', ...options.env };
  return startCommand('script', args, { input: null, ...options, env });
}
