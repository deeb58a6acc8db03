import { isPodBacked } from '../../../shared/lease/stamp.js';
import {
  holderOf,
  reasonOf,
  statusOf,
  type ObservedLease,
  type Status,
} from '../../../shared/lease/state.js';
import { formatDuration, formatWait } from '../../../shared/text/duration.js';
import { clusterTimeMs, parseTime, type Now } from '../../../shared/time/now.js';
import { Table, type Colour } from '../../output/table.js';

export const NONE = '<none>';
const COLUMNS = ['NAME', 'STATE', 'HOLDER', 'RENEWED', 'EXPIRES', 'POD', 'AGE'];
const WIDE_COLUMNS = ['REASON', 'TTL', 'TRANSITIONS'];
const STATE_COLOURS = new Map<string, Colour>([
  ['Live', 'green'],
  ['Expired', 'red'],
  ['Free', 'grey'],
  ['Deleted', 'yellow'],
]);

export interface Layout {
  readonly namespaces: boolean;
  readonly wide: boolean;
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

/** Keeps the text of each row, and not the Lease, so that a long list stays small. */
export class LeaseTable {
  readonly #table: Table;
  #rows: string[][] = [];
  #started = false;

  constructor(private readonly layout: Layout) {
    const stateColumn = layout.namespaces ? 2 : 1;
    this.#table = new Table((text, column) =>
      layout.colour && column === stateColumn ? STATE_COLOURS.get(text) : undefined,
    );
  }

  add(seen: ObservedLease, now: Now, deleted = false): void {
    const { lease } = seen;
    const { name, namespace = '', creationTimestamp } = lease.metadata;
    const status = statusOf(seen, now);
    const row = [
      name,
      deleted ? 'Deleted' : status.state,
      holderOf(lease) || NONE,
      renewedText(status),
      deleted ? NONE : expiresText(status),
      isPodBacked(lease) ? name : NONE,
      ageText(creationTimestamp, now),
    ];
    if (this.layout.namespaces) row.unshift(namespace);
    if (this.layout.wide) {
      row.push(reasonOf(lease) || NONE, ttlText(seen), String(lease.spec?.leaseTransitions ?? 0));
    }
    this.#rows.push(row);
  }

  /** The rows added since the last call, under a header the first time. */
  flush(): string {
    const rows = this.#rows;
    if (rows.length === 0) return '';
    const { namespaces, wide, headers } = this.layout;
    if (headers && !this.#started) {
      rows.unshift([
        ...(namespaces ? ['NAMESPACE'] : []),
        ...COLUMNS,
        ...(wide ? WIDE_COLUMNS : []),
      ]);
    }
    this.#started = true;
    this.#rows = [];
    return this.#table.render(rows);
  }
}
