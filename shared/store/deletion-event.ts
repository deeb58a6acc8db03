import { messageOf } from '../kube/errors.js';
import { recordEvent } from '../kube/events.js';
import type { Call } from '../kube/http/transport.js';
import { withMetadata, type KubeObject } from '../kube/objects.js';
import { whoAmI } from '../kube/reviews.js';
import { EVENT_REASONS } from '../lease/labels.js';
import type { Lease } from '../lease/lease.js';
import { reasonOf } from '../lease/state.js';
import { describeDependents } from '../subjects/owner/rules/dependent-names.js';
import type { Client } from './client.js';
import { teamNamespaceOf } from './teams.js';

/** The deletion is done, so its record must not hold up the command's end. */
const CALL = { timeoutMs: 3000 };
/** Whoever may write a Lease can give it a reason of any length. */
const MAX_REASON_LENGTH = 500;

/** Ends an Event's message with the Lease's --reason. */
export function withReason(message: string, lease: Lease | undefined): string {
  const reason = lease && reasonOf(lease);
  return reason ? `${message}; its reason was: ${reason.slice(0, MAX_REASON_LENGTH)}` : message;
}

/**
 * `about`, as an Event names it. An Event is kept in its object's namespace, and one about a
 * Namespace in `default`, where a team cannot read it. So a preview is put in its team's namespace.
 */
export async function placeForEvent(
  client: Client,
  about: KubeObject,
  call?: Call,
): Promise<KubeObject> {
  const namespace = await teamNamespaceOf(client, about, call);
  return namespace ? withMetadata(about, { namespace }) : about;
}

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
    const placed = await placeForEvent(client, about, CALL);
    await recordEvent(
      client,
      placed,
      EVENT_REASONS.deleted,
      withReason(message, lease),
      undefined,
      CALL,
    );
    return notes;
  } catch (error) {
    return [...notes, `Warning: no Event records the deletion: ${messageOf(error)}`];
  }
}
