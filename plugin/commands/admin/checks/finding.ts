import type { ClusterRole } from '../../../../shared/kube/kinds.js';
import type { ObservedServer } from '../../../../shared/reaping/forecast.js';
import type { ReaperReport, WebhookNames } from '../../../../shared/reaping/report.js';
import type { Client } from '../../../../shared/store/client.js';

export interface Finding {
  /** `skip`: the caller may not see what the check needs. */
  readonly grade: 'ok' | 'warn' | 'fail' | 'skip';
  readonly text: string;
  readonly fix?: string;
}

export interface Caller {
  readonly client: Client;
  readonly namespace: string;
}

export interface Checkup extends Caller {
  readonly serverNamespace: string;
  readonly server: ObservedServer | undefined;
  /** The server's service account, or the usual one if nothing names it. */
  readonly account: { readonly namespace: string; readonly name: string };
  /** The install's ClusterRole, if there is one that the caller may read. */
  readonly role: ClusterRole | undefined;
  /** What the last leader said of itself, if the caller may read that. */
  readonly report: ReaperReport | undefined;
  /** The namespaces with a Lease of the leader's name that is not believed. */
  readonly unconfirmed: readonly string[];
  /** The caller may not look for the server, so the other fields are only the defaults. */
  readonly isGuess: boolean;
  /** Undefined for a server that has no webhook. */
  readonly webhook: WebhookNames | undefined;
}

export function ok(text: string): Finding {
  return { grade: 'ok', text };
}

export function fail(text: string, fix: string): Finding {
  return { grade: 'fail', text, fix };
}
