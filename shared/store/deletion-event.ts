import { messageOf } from '../kube/errors.js';
import { recordEvent } from '../kube/events.js';
import type { KubeObject } from '../kube/objects.js';
import { whoAmI } from '../kube/reviews.js';
import { EVENT_REASONS } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { describeDependents } from '../subjects/owner/rules/dependent-names.js';
import type { Client } from './client.js';

/** The deletion is done, so its record must not hold up the command's end. */
const CALL = { timeoutMs: 3000 };

/**
 * Records in an Event who deleted `about`, with `command`, and what its Lease says went with it. It
 * never rejects, and returns the lines to tell the user.
 */
export async function recordDeletion(
  client: Client,
  lease: Lease,
  command: string,
  about: KubeObject = lease,
): Promise<string[]> {
  const title = `${about.kind?.toLowerCase() ?? 'lease'} ${about.metadata.name}`;
  const dependents = describeDependents(lease);
  const notes = dependents ? [`${title} owned ${dependents}.`] : [];
  if (client.dryRun) return notes;
  try {
    const user = (await whoAmI(client, CALL).catch(() => undefined)) ?? 'a client';
    const message = `${user} deleted ${title} with "${command}"${dependents ? `; it owned ${dependents}` : ''}`;
    await recordEvent(client, about, EVENT_REASONS.deleted, message, undefined, CALL);
    return notes;
  } catch (error) {
    return [...notes, `Warning: no Event records the deletion: ${messageOf(error)}`];
  }
}
