import { isKind, leaseKindOf } from '../../../shared/lease/kind.js';
import {
  holderOf,
  reasonOf,
  statusOf,
  type ObservedLease,
  type Status,
} from '../../../shared/lease/state.js';
import { formatDuration, formatWait } from '../../../shared/text/duration.js';
import { clusterTimeMs, parseTime, type Now } from '../../../shared/time/now.js';
import { qualifiedName } from '../../output/objects.js';
import { Table, type Colour } from '../../output/table.js';
import type { Change } from './changes.js';
import type { WaiterCounts } from './waiters.js';

export const NONE = '<none>';
const COLUMNS = ['NAME', 'STATE', 'HOLDER', 'RENEWED', 'EXPIRES', 'POD', 'AGE'];
const WIDE_COLUMNS = ['REASON', 'TTL', 'TRANSITIONS', 'HELD', 'WAITERS', 'KIND'];
/** What gives way on a narrow terminal, in order. 23 is the length of kube-controller-manager. */
const CUTS = [
  ['POD', 6],
  ['HOLDER', 14],
  ['NAME', 23],
  ['HOLDER', 8],
  ['NAMESPACE', 11],
  ['NAME', 10],
] as const;
const STATE_COLOURS = new Map<string, Colour>([
  ['Live', 'green'],
  ['Expired', 'red'],
  ['Free', 'grey'],
  ['Deleted', 'yellow'],
]);

export interface Layout {
  readonly events: boolean;
  readonly namespaces: boolean;
  readonly kind: boolean;
  /** What the wide columns need, if they are wanted. */
  readonly wide: WaiterCounts | undefined;
  readonly labelColumns: readonly string[];
  readonly labels: boolean;
  readonly width: number;
  readonly headers: boolean;
  readonly colour: boolean;
}

/** `~` marks a time that rests on the holder's clock alone. */
export function renewedText({ silentMs, guess }: Status): string {
  return silentMs === undefined ? NONE : `${guess ? '~' : ''}${formatDuration(silentMs)} ago`;
}

export function expiresText({ state, remainingMs, guess }: Status): string {
  if (state === 'Free') return NONE;
  if (remainingMs === Infinity) return 'never';
  const mark = guess ? '~' : '';
  return remainingMs > 0
    ? `in ${mark}${formatWait(remainingMs)}`
    : `${mark}${formatDuration(-remainingMs)} ago`;
}

export function ageText(time: string | undefined, now: Now): string {
  const thenMs = parseTime(time);
  return thenMs === undefined ? '<unknown>' : formatDuration(clusterTimeMs(now) - thenMs);
}

export function ttlText({ observation: { durationMs } }: ObservedLease): string {
  return durationMs === Infinity ? NONE : formatDuration(durationMs);
}

/** How long a live Lease has had its holder. It takes only a difference from the holder's clock. */
export function heldMs({ lease: { spec } }: ObservedLease, status: Status): number | undefined {
  const acquiredMs = parseTime(spec?.acquireTime);
  const renewedMs = parseTime(spec?.renewTime);
  if (status.state !== 'Live' || acquiredMs === undefined || status.silentMs === undefined)
    return undefined;
  return Math.max(0, (renewedMs ?? acquiredMs) - acquiredMs + status.silentMs);
}

function headerOf({ events, namespaces, wide, labelColumns, labels }: Layout): string[] {
  return [
    ...(events ? ['EVENT'] : []),
    ...(namespaces ? ['NAMESPACE'] : []),
    ...COLUMNS,
    ...(wide ? WIDE_COLUMNS : []),
    ...labelColumns.map((label) => label.replace(/.*\//, '').toUpperCase()),
    ...(labels ? ['LABELS'] : []),
  ];
}

/** The cells that -L and --show-labels add. */
function labelCells(layout: Layout, labels: Readonly<Record<string, string>>): string[] {
  const cells = layout.labelColumns.map((key) => (Object.hasOwn(labels, key) && labels[key]) || '');
  if (!layout.labels) return cells;
  const keys = Object.keys(labels).sort();
  return [...cells, keys.map((key) => `${key}=${labels[key]}`).join(',') || NONE];
}

/** Keeps the text of each row, and not the Lease, so that a long list stays small. */
export class LeaseTable {
  readonly #table: Table;
  /** The header, until it has been printed. */
  readonly #header: string[][];
  readonly #rows: string[][] = [];

  constructor(private readonly layout: Layout) {
    const header = headerOf(layout);
    const stateColumn = header.indexOf('STATE');
    const cuts = CUTS.filter(([name]) => header.includes(name)).map(
      ([name, minimum]) => [header.indexOf(name), minimum] as const,
    );
    this.#header = layout.headers ? [header] : [];
    this.#table = new Table(
      (text, column) =>
        layout.colour && column === stateColumn ? STATE_COLOURS.get(text) : undefined,
      { width: layout.width, cuts },
    );
  }

  add({ seen, type }: Change, now: Now): void {
    const { layout } = this;
    const { lease } = seen;
    const { name, namespace = '', creationTimestamp, labels = {} } = lease.metadata;
    const status = statusOf(seen, now);
    const deleted = type === 'DELETED';
    const row = [
      layout.kind ? qualifiedName(name) : name,
      deleted ? 'Deleted' : status.state,
      holderOf(lease) || NONE,
      renewedText(status),
      deleted ? NONE : expiresText(status),
      isKind(lease, 'pod') ? name : NONE,
      ageText(creationTimestamp, now),
    ];
    if (layout.namespaces) row.unshift(namespace);
    if (layout.events) row.unshift(type);
    if (layout.wide) {
      const held = deleted ? undefined : heldMs(seen, status);
      row.push(
        reasonOf(lease) || NONE,
        ttlText(seen),
        String(lease.spec?.leaseTransitions ?? 0),
        held === undefined ? NONE : formatDuration(held),
        String(layout.wide.of(lease, now) ?? '<unknown>'),
        leaseKindOf(lease),
      );
    }
    row.push(...labelCells(layout, labels));
    this.#rows.push(row);
  }

  /** The rows added since the last call, under a header the first time. */
  flush(): string {
    if (this.#rows.length === 0) return '';
    return this.#table.render(this.#header.splice(0).concat(this.#rows.splice(0)));
  }
}
