// Serves a certificate that something else issues, such as cert-manager.

import type { Logger } from 'pino';
import { readCredentialFile } from '../../shared/kube/config/config-files.js';
import { explainTlsError } from '../../shared/kube/config/tls.js';
import { systemClock } from '../../shared/time/clock.js';
import type { KeyPair } from './issuer.js';

/** The kubelet replaces a mounted Secret by moving a symlink, which a file watch would miss. */
const POLL_MS = 1000;

/** Rejects if the files are unusable at the start. After that, the last good pair stays in use. */
export async function serveFiles(
  paths: { readonly cert: string; readonly key: string },
  present: (pair: KeyPair) => void,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  let started = false;
  let lastProblem: string | undefined;
  while (!signal.aborted) {
    try {
      present({ cert: readCredentialFile(paths.cert), key: readCredentialFile(paths.key) });
      started = true;
      lastProblem = undefined;
    } catch (cause) {
      const problem = `cannot use --tls-cert and --tls-key: ${explainTlsError(cause)}`;
      if (!started) throw new Error(problem, { cause });
      if (problem !== lastProblem) log.warn({ error: problem }, 'kept the last certificate');
      lastProblem = problem;
    }
    await systemClock.sleep(POLL_MS, signal);
  }
}
