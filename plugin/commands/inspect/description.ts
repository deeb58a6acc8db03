import { hasRemovingClient } from '../../../shared/heartbeat/rules/clients.js';
import type { Event } from '../../../shared/kube/kinds.js';
import { liveAmong } from '../../../shared/lease/conditions.js';
import { holderSkewMs } from '../../../shared/lease/expiry.js';
import { isKind } from '../../../shared/lease/kind.js';
import { holderOf, reasonOf, statusOf, type ObservedLease } from '../../../shared/lease/state.js';
import { recentHoldersOf } from '../../../shared/lock/rules/history.js';
import { keyTextOf } from '../../../shared/lock/rules/hold.js';
import { successesOf } from '../../../shared/lock/rules/once.js';
import { slotsOf } from '../../../shared/lock/rules/slots.js';
import { queueOf } from '../../../shared/lock/rules/tickets.js';
import { describeHolding, describeSkew } from '../../../shared/store/wording.js';
import { escapeText } from '../../../shared/text/escape.js';
import type { Now } from '../../../shared/time/now.js';
import { Table } from '../../output/table.js';
import { titlesThatGo, type Owned } from '../../reaping/owner-tree.js';
import { ageText, expiresText, NONE, renewedText, ttlText } from './lease-table.js';
import { summaryOf, type Stake } from './summary.js';

export interface Description {
  readonly seen: ObservedLease;
  readonly stake: Stake | undefined;
  /** The lock's other slots and its tickets. Undefined if the caller may not list them. */
  readonly slotsAndTickets: readonly ObservedLease[] | undefined;
  readonly events: readonly Event[] | undefined;
  readonly holderPod: string | undefined;
}

function skewText({ observation }: ObservedLease): string {
  const skewMs = holderSkewMs(observation);
  if (skewMs === undefined) return '<unknown>';
  return skewMs === 0 ? "agrees with the API server's" : describeSkew(skewMs);
}

function fields({ seen, holderPod }: Description, now: Now): string {
  const { lease } = seen;
  const {
    name,
    namespace = '',
    labels = {},
    ownerReferences = [],
    creationTimestamp,
  } = lease.metadata;
  const status = statusOf(seen, now);
  const key = keyTextOf(lease);
  const successes = successesOf(lease).join(', ');
  const guess = status.guess ? " (a guess from the holder's clock)" : '';
  return new Table().render([
    ['Name:', name],
    ['Namespace:', namespace],
    ...(key === undefined ? [] : [['Key:', key]]),
    ...(successes ? [['Succeeded once:', successes]] : []),
    ['State:', status.state + (status.state === 'Free' ? '' : guess)],
    ['Holder:', holderOf(lease) || NONE],
    ...(holderPod ? [["Holder's pod:", holderPod]] : []),
    ['Reason:', reasonOf(lease) || NONE],
    ['Acquired:', lease.spec?.acquireTime ?? NONE],
    ['Renewed:', renewedText(status)],
    ['Expires:', expiresText(status)],
    ['TTL:', ttlText(seen)],
    ['Transitions:', String(lease.spec?.leaseTransitions ?? 0)],
    ["Holder's clock:", skewText(seen)],
    ['Owner:', ownerReferences.map((owner) => `${owner.kind}/${owner.name}`).join(', ') || NONE],
    [
      'Labels:',
      Object.entries(labels)
        .map((pair) => pair.join('='))
        .join(', ') || NONE,
    ],
    ['Age:', ageText(creationTimestamp, now)],
  ]);
}

export function section(title: string, header: string[], rows: string[][] | undefined): string {
  if (!rows?.length) return `${title}: ${rows ? NONE : '<forbidden>'}\n`;
  return `${title}:\n${new Table().render([header, ...rows]).replace(/^(?=.)/gm, '  ')}`;
}

function slotsSummary({ slotsAndTickets = [] }: Description, now: Now): string {
  const held = liveAmong(slotsAndTickets, now).filter(({ lease }) => !isKind(lease, 'ticket'));
  return held.length > 0
    ? `; ${held.length} of its other slots ${held.length > 1 ? 'are' : 'is'} held`
    : '';
}

function slots({ seen, slotsAndTickets = [] }: Description, now: Now): string {
  if (slotsOf(seen.lease) <= 1) return '';
  const rows = [seen, ...slotsAndTickets]
    .filter(({ lease }) => !isKind(lease, 'ticket'))
    .map((slot) => [slot.lease.metadata.name, describeHolding(slot, now)]);
  return section(`Slots (${slotsOf(seen.lease)})`, ['LEASE', 'STATE'], rows);
}

function recentHolders({ seen }: Description, now: Now): string {
  const rows = recentHoldersOf(seen.lease).map((past) => [
    past.holder,
    ageText(past.acquireTime, now),
    ageText(past.endTime, now),
    past.exitCode === undefined ? past.how : `exit ${past.exitCode}`,
    past.reason || NONE,
  ]);
  const header = ['HOLDER', 'BEGAN', 'ENDED', 'HOW', 'REASON'];
  return rows.length > 0 ? section('Recent holders', header, rows) : '';
}

export function summaryText(description: Description, now: Now): string {
  const { seen, stake, events } = description;
  const sooner =
    stake && hasRemovingClient(seen.lease)
      ? '; a running "heartbeat --rm" may delete it sooner'
      : '';
  return summaryOf(seen, stake, events, now) + sooner + slotsSummary(description, now);
}

export function ownedIn({ stake }: Description): Owned | undefined {
  return stake && 'owned' in stake ? stake.owned : undefined;
}

export function timeOfEvent(event: Event): string {
  return event.lastTimestamp ?? event.metadata.creationTimestamp ?? '';
}

export function eventsInOrder(events: readonly Event[] | undefined): Event[] | undefined {
  return events?.toSorted((a, b) => timeOfEvent(a).localeCompare(timeOfEvent(b)));
}

export function formatDescription(description: Description, now: Now): string {
  const { slotsAndTickets, events } = description;
  const owned = ownedIn(description);
  const dependents =
    owned &&
    [
      ...titlesThatGo(owned),
      ...owned.staying.map(({ name, owner }) => `${name} (stays with ${owner})`),
    ].map((title) => [title]);
  const waiters =
    slotsAndTickets &&
    queueOf(slotsAndTickets, now).map(({ lease }, index) => [
      String(index + 1),
      holderOf(lease),
      ageText(lease.metadata.creationTimestamp, now),
      reasonOf(lease) || NONE,
    ]);
  const happenings = eventsInOrder(events)?.map((event) => [
    event.reason ?? '',
    ageText(timeOfEvent(event), now),
    event.message ?? '',
  ]);
  return [
    `${escapeText(summaryText(description, now))}\n\n`,
    fields(description, now),
    slots(description, now),
    dependents ? section('Dependents', ['NAME'], dependents) : '',
    section('Waiters', ['PLACE', 'HOLDER', 'WAITING', 'REASON'], waiters),
    recentHolders(description, now),
    section('Events', ['REASON', 'AGE', 'MESSAGE'], happenings),
  ].join('');
}
