// In place of signal handlers. The only signal is SIGTERM.

import { Process } from '../process.js';

export const exitCodeFor = () => 143;

export class Interruption {
  readonly signal = Process.current.terminated.signal;
  readonly exitCode = exitCodeFor();
}
