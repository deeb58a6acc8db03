// One printer for each kind of output that `list` has.

import type { Now } from '../../../shared/time/now.js';
import { columnRows, type Column } from '../../output/custom-columns.js';
import { formatOne, listOf, serialise, shown, type Format } from '../../output/objects.js';
import { Table } from '../../output/table.js';
import { renderEach, renderList } from '../../output/templates.js';
import type { Change } from './changes.js';
import { LeaseTable } from './lease-table.js';
import { isWatch, type ListInvocation, type Output } from './list-flags.js';
import type { WaiterCounts } from './waiters.js';

export interface Printer {
  add(change: Change, now: Now): void;
  /** The text for what was added since the last call. */
  flush(): string | Promise<string>;
}

/** As in kubectl, one name gives the object, a watch gives each in turn, and the rest a List. */
function printsList(invocation: ListInvocation): boolean {
  return !isWatch(invocation) && invocation.args.length !== 1;
}

function printsEvents(invocation: ListInvocation): boolean {
  return isWatch(invocation) && invocation.flags['output-watch-events'];
}

function batching<T>(
  keep: (change: Change) => T,
  render: (batch: T[]) => string | Promise<string>,
): Printer {
  const batch: T[] = [];
  return { add: (change) => batch.push(keep(change)), flush: () => render(batch.splice(0)) };
}

function objectPrinter(invocation: ListInvocation, format: Format): Printer {
  if (format === 'name') {
    return batching(
      ({ seen }) => formatOne(format, seen.lease),
      (lines) => lines.join(''),
    );
  }
  const keep = ({ seen: { lease }, type }: Change): object => {
    const object = invocation.flags['show-managed-fields'] ? lease : shown(lease);
    return printsEvents(invocation) ? { type, object } : object;
  };
  let count = 0;
  return batching(keep, (objects) =>
    (printsList(invocation) ? [listOf(objects)] : objects)
      .map(
        (object) => (format === 'yaml' && count++ > 0 ? '---\n' : '') + serialise(format, object),
      )
      .join(''),
  );
}

/** kubectl prints only what has a kind, which a watch event lacks. */
function templateInput(invocation: ListInvocation, { seen, type }: Change): object {
  const event = { apiVersion: 'v1', kind: 'WatchEvent', type, object: seen.lease };
  return printsEvents(invocation) ? event : seen.lease;
}

function columnPrinter(invocation: ListInvocation, columns: readonly Column[]): Printer {
  const table = new Table();
  const headers = invocation.flags['no-headers'] ? [] : [columns.map(({ header }) => header)];
  return batching(
    (change) => templateInput(invocation, change),
    async (objects) => {
      if (objects.length === 0 && !printsList(invocation)) return '';
      const rows = await columnRows(columns, objects, invocation.env);
      return table.render([...headers.splice(0), ...rows]);
    },
  );
}

function tablePrinter(invocation: ListInvocation, waiters: WaiterCounts | undefined): Printer {
  const { flags, streams } = invocation;
  const isPlain = !waiters && !flags['show-labels'] && flags['label-columns'].length === 0;
  return new LeaseTable({
    events: printsEvents(invocation),
    namespaces: flags['all-namespaces'],
    kind: flags['show-kind'],
    wide: waiters,
    labelColumns: flags['label-columns'],
    labels: flags['show-labels'],
    headers: !flags['no-headers'],
    colour: streams.colour,
    width: isPlain ? streams.width() : Infinity,
  });
}

/** `waiters` is given for `-o wide`. */
export function printerFor(
  invocation: ListInvocation,
  output: Output,
  waiters: WaiterCounts | undefined,
): Printer {
  if (output.kind === 'table') return tablePrinter(invocation, waiters);
  if (output.kind === 'objects') return objectPrinter(invocation, output.format);
  if (output.kind === 'columns') return columnPrinter(invocation, output.columns);
  const render = printsList(invocation) ? renderList : renderEach;
  return batching(
    (change) => templateInput(invocation, change),
    (objects) => render(output.template, objects, invocation.env),
  );
}
