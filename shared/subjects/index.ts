// The one place where a client chooses by the kind of subject.

import { clientIdFor } from '../heartbeat/rules/clients.js';
import type { Terms } from '../heartbeat/rules/terms.js';
import type { Listener, Subject } from '../heartbeat/subject.js';
import type { SubjectKind } from '../lease/kind.js';
import type { Client } from '../store/client.js';
import { inOwnSlot } from './member/lock.js';
import { MemberSubject, type MemberOptions } from './member/subject.js';
import { NamespaceSubject, type NamespaceOptions } from './namespace/subject.js';
import { OwnerSubject } from './owner/subject.js';
import { PodSubject, type PodOptions } from './pod/subject.js';

interface OptionsByKind {
  readonly member: MemberOptions;
  readonly pod: PodOptions;
  /** `type` is the object's kind, as the user wrote it. */
  readonly owner: { readonly type: string };
  readonly namespace: NamespaceOptions;
}

/** A subject as the user names it. */
export type Named = {
  [Kind in SubjectKind]: { readonly kind: Kind; readonly name: string } & OptionsByKind[Kind];
}[SubjectKind];

export interface HeartbeatRequest extends Omit<Terms, 'name' | 'clientId'>, Partial<Listener> {
  /** The caller will keep renewing it, and so lists itself. */
  readonly continuous?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Checks all that can be checked before the Lease is written. It changes nothing. */
export async function openSubject(
  client: Client,
  named: Named,
  request: HeartbeatRequest,
): Promise<Subject> {
  const ignore = (): undefined => undefined;
  const { continuous, signal, onWait = ignore, onWarning = ignore, ...asked } = request;
  const clientId = continuous ? clientIdFor(client.clock.randomHex(12), asked.remove) : undefined;
  const terms = { ...asked, name: named.name, clientId };
  const listener = { onWait, onWarning };
  switch (named.kind) {
    case 'member':
      return new MemberSubject(
        client,
        await inOwnSlot(client, terms, named.holder ?? named.lockHolder),
        named,
      );
    case 'pod':
      return PodSubject.open(client, terms, named, listener);
    case 'owner':
      return OwnerSubject.open(client, terms, named.type, listener);
    case 'namespace':
      return NamespaceSubject.open(
        client,
        terms,
        { ...listener, timeoutMs: named.timeoutMs },
        signal,
      );
  }
}
