// Answers one admission request. It knows nothing of HTTP, never denies, and never rejects.

import { messageOf } from '../../shared/kube/errors.js';
import type { Call } from '../../shared/kube/http/transport.js';
import { backingOf } from '../../shared/lease/kind.js';
import { PROBE_LEASE } from '../../shared/lease/labels.js';
import type { Lease } from '../../shared/lease/lease.js';
import { PRODUCT, VERSION } from '../../shared/product.js';
import { isExempt } from '../../shared/subjects/pod/rules/stamp.js';
import { isName, isNamespace } from '../../shared/text/names.js';
import type { Namespaces } from '../cache/namespaces.js';
import type { Runtime } from '../runtime.js';
import { decide, SKIPPED, type AdmissionDecision } from './decision.js';
import type { AdmissionRequest } from './review.js';

/** Under the `timeoutSeconds: 2` of the webhook configuration. */
const DEADLINE_MS = 1500;

export type Admit = (request: AdmissionRequest) => Promise<AdmissionDecision>;

export function admitter({ client, log, options }: Runtime, namespaces: Namespaces): Admit {
  async function lookUp(
    lease: Lease,
    namespaceName: string,
    isOurs: boolean,
  ): Promise<AdmissionDecision> {
    const call: Call = { timeoutMs: DEADLINE_MS };
    const [pod, labels] = await Promise.all([
      // Read live: a cached UID could be that of a deleted pod, whose Leases are collected at once.
      client.pods(namespaceName).find(lease.metadata.name, call),
      namespaces.get(namespaceName)?.labels ??
        client
          .namespaces()
          .get(namespaceName, call)
          .then(({ metadata }) => metadata.labels),
    ]);
    return pod
      ? decide(lease, pod.metadata, { name: namespaceName, labels }, options.stampLabels, isOurs)
      : SKIPPED;
  }

  return async ({ lease, namespace, dryRun, isOurs }) => {
    if (!lease) return SKIPPED;
    const { name } = lease.metadata;
    if (dryRun && name === PROBE_LEASE) {
      return { outcome: 'probe', warnings: [`${PRODUCT} webhook ${VERSION} answered`] };
    }
    if (!isName(name) || !isNamespace(namespace)) return SKIPPED;
    if (options.namespaces?.includes(namespace) === false) return SKIPPED;
    if (isExempt(namespace, options.namespace) || backingOf(lease).excluded) return SKIPPED;
    try {
      return await lookUp(lease, namespace, isOurs);
    } catch (error) {
      log.warn({ namespace, lease: name, error: messageOf(error) }, 'admitted a Lease unstamped');
      return { outcome: 'error' };
    }
  };
}
