// Prints Leases as kubectl prints objects.

import { DEFAULT_SCHEMA, dump, Type } from 'js-yaml';
import { withMetadata, type KubeObject } from '../../shared/kube/objects.js';
import type { Lease } from '../../shared/lease/lease.js';
import { systemClock } from '../../shared/time/clock.js';
import { escapeJson, escapeText } from '../../shared/text/escape.js';
import type { Streams } from './streams.js';
import { yamlNumber } from './yaml-number.js';

export type Format = 'json' | 'yaml' | 'name';

export interface Printing {
  readonly flags: { readonly output: Format | undefined; readonly 'dry-run': boolean };
  readonly streams: Streams;
}

export function qualifiedName(name: string): string {
  return `lease.coordination.k8s.io/${escapeText(name)}`;
}

/** To some reader of YAML 1.1, `1_000`, `0X1F` and `1e999` are numbers too. */
const NUMBER_LIKE = /^[-+]?(0[box][\da-f_]+|[\d_.]+(e[-+]?[\d_]+)?)$/i;

function needsQuotes(text: string): boolean {
  return NUMBER_LIKE.test(text) || yamlNumber(text) !== undefined || escapeText(text) !== text;
}

/** Writes as JSON the strings that js-yaml would leave ambiguous, or unsafe for a terminal. */
function quotedStrings(): Type {
  return new Type('!quoted', {
    kind: 'scalar',
    resolve: () => false,
    predicate: (value: unknown) =>
      typeof value === 'bigint' || (typeof value === 'string' && needsQuotes(value)),
    represent: (value) =>
      typeof value === 'bigint' ? String(value) : escapeJson(JSON.stringify(value)),
  });
}

/** JSON.stringify refuses a manifest's 64-bit integers, so they pass through it as marked text. */
function toJson(object: object): string {
  const mark = systemClock.randomHex(16);
  const marked = (_: string, value: unknown): unknown =>
    typeof value === 'bigint' ? mark + value : value;
  return JSON.stringify(object, marked, 4).replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1');
}

export function serialise(format: 'json' | 'yaml', object: object): string {
  if (format === 'json') return `${escapeJson(toJson(object))}\n`;
  const style = { sortKeys: true, noArrayIndent: true, noRefs: true, skipInvalid: true };
  const schema = DEFAULT_SCHEMA.extend({ implicit: [quotedStrings()] });
  return dump(object, { ...style, schema, lineWidth: -1, quotingType: '"' });
}

/** Like kubectl, leave out managedFields. */
export function shown<T extends KubeObject>(object: T): T {
  return withMetadata(object, { managedFields: undefined });
}

export function formatOne(format: Format, lease: KubeObject): string {
  if (format === 'name') return `${qualifiedName(lease.metadata.name)}\n`;
  return serialise(format, shown(lease));
}

export function formatList(format: Format, leases: readonly Lease[]): string {
  if (format === 'name') return leases.map((lease) => formatOne(format, lease)).join('');
  return serialise(format, listOf(leases.map(shown)));
}

export function listOf(items: readonly object[]): object {
  return { apiVersion: 'v1', items, kind: 'List', metadata: { resourceVersion: '' } };
}

/** Objects of any kind, in a form that `kubectl apply` reads. */
export function formatManifests(format: 'json' | 'yaml', objects: readonly KubeObject[]): string {
  if (format === 'yaml' || objects.length === 1)
    return objects.map((object) => serialise(format, object)).join('---\n');
  return serialise(format, listOf(objects));
}

/** Ends a line about a change, as in kubectl. */
export function dryRunSuffix(isDryRun: boolean): string {
  return isDryRun ? ' (server dry run)' : '';
}

/** `lease.coordination.k8s.io/x created`, or the object if a format was asked for. */
export function printResult({ flags, streams }: Printing, lease: Lease, outcome: string): void {
  if (flags.output) return streams.write(formatOne(flags.output, lease));
  streams.line(`${qualifiedName(lease.metadata.name)} ${outcome}${dryRunSuffix(flags['dry-run'])}`);
}

/** For commands that change many Leases: lines as they go, or one List at the end. */
export class Results {
  readonly #leases: Lease[] = [];

  constructor(private readonly printing: Printing) {}

  add(lease: Lease, outcome: string): void {
    const { output } = this.printing.flags;
    if (output === 'json' || output === 'yaml') this.#leases.push(lease);
    else printResult(this.printing, lease, outcome);
  }

  /** `single`: the caller named one Lease, and so expects an object. */
  finish(single: boolean): void {
    const { flags, streams } = this.printing;
    if (!flags.output) return;
    if (!single) return streams.write(formatList(flags.output, this.#leases));
    for (const lease of this.#leases) streams.write(formatOne(flags.output, lease));
  }
}
