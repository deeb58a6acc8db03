import { PRODUCT } from '../product.js';
import { escapeText } from '../text/escape.js';
import { clusterTimeMs } from '../time/now.js';
import type { KubeClient } from './client.js';
import type { Call } from './http/transport.js';
import type { KubeObject } from './objects.js';

/** Leaves room for a suffix within the 253 characters of a name. */
const MAX_PREFIX_LENGTH = 200;

export async function recordEvent(
  client: KubeClient,
  about: KubeObject,
  reason: string,
  message: string,
  /** A second Event with the same object name and id is refused with a 409. */
  id = client.clock.randomHex(16),
  call?: Call,
): Promise<void> {
  const { name, namespace, uid } = about.metadata;
  const where = namespace ?? 'default';
  const prefix = name.slice(0, MAX_PREFIX_LENGTH).replace(/[-.]+$/, '');
  const time = new Date(clusterTimeMs(client.now())).toISOString();
  await client.events(where).save(
    {
      metadata: { name: `${prefix}.${id}`, namespace: where },
      involvedObject: { apiVersion: about.apiVersion, kind: about.kind, namespace, name, uid },
      type: 'Warning',
      reason,
      // It may hold a holder, a reason or a name, and whatever shows it may print it as it is.
      message: escapeText(message),
      source: { component: PRODUCT },
      firstTimestamp: time,
      lastTimestamp: time,
      count: 1,
    },
    call,
  );
}
