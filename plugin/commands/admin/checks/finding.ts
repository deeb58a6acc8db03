import type { Client } from '../../../../shared/store/client.js';

export interface Finding {
  /** `skip`: the caller may not see what the check needs. */
  readonly grade: 'ok' | 'warn' | 'fail' | 'skip';
  readonly text: string;
  readonly fix?: string;
}

export interface Checkup {
  readonly client: Client;
  /** The caller's. */
  readonly namespace: string;
  readonly serverNamespace: string;
}

export const APPLY = 'kubectl apply -k manifests';

export function ok(text: string): Finding {
  return { grade: 'ok', text };
}

export function fail(text: string, fix: string): Finding {
  return { grade: 'fail', text, fix };
}

export function inspectServer({ serverNamespace }: Checkup): string {
  return `kubectl -n ${serverNamespace} get pods; kubectl -n ${serverNamespace} logs deployment/kubectl-lease`;
}
