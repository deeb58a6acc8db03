// What a Namespace's label says of arming anything in it.

import type { KubeObject } from '../../kube/objects.js';
import { REAP_LABEL } from '../../lease/labels.js';
import type { Client } from '../../store/client.js';
import { Refusal } from '../../store/errors.js';
import { namespaceConsentIn } from '../rules/consent.js';

/** Call this before arming a deletion. It refuses if the Namespace forbids reaping. */
export async function readNamespace(client: Client, name: string): Promise<KubeObject> {
  const namespace = await client.namespaces().get(name);
  if (namespaceConsentIn(namespace.metadata.labels) !== 'never') return namespace;
  throw new Refusal(
    `namespace ${name} is labelled ${REAP_LABEL}=never, so nothing there may be set to be reaped`,
  );
}

/** A warning for whoever takes the Namespace's `reap=false` for a veto. */
export function overruledConsent(
  namespace: KubeObject | undefined,
  what: string,
): string | undefined {
  if (!namespace || namespaceConsentIn(namespace.metadata.labels) !== 'none') return undefined;
  const { name, labels } = namespace.metadata;
  return `namespace ${name} is labelled ${REAP_LABEL}=${labels?.[REAP_LABEL]}, which does not protect ${what}: only "never" is a veto`;
}
