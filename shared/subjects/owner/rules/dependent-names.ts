// The names that an owner keeps of its dependents, to say afterwards what went with it. Pure.
// Anyone who may write the Lease can change them, so nothing is ever deleted or spared by them.

import { jsonAnnotation, withAnnotation } from '../../../kube/objects.js';
import { DEPENDENTS_ANNOTATION } from '../../../lease/labels.js';
import type { Lease } from '../../../lease/lease.js';

/** Each renewal carries them. */
const MAX_RECORDED = 50;
const TITLE = /^[-a-z0-9.]{1,317}\/[^\p{C}\s/,]{1,253}$/u;

interface DependentsRecord {
  readonly names: string[];
  /** At least this many more were adopted. With no names, a repeat cannot be told from a new one. */
  readonly more: number;
}

function isTitle(text: unknown): text is string {
  return typeof text === 'string' && TITLE.test(text);
}

function recordOf(lease: Lease): DependentsRecord {
  const stored = jsonAnnotation(lease, DEPENDENTS_ANNOTATION) ?? {};
  const { names, more } = stored as Record<string, unknown>;
  return {
    names: Array.isArray(names) ? names.slice(0, MAX_RECORDED).filter(isTitle) : [],
    more: Number.isSafeInteger(more) ? Math.max(more as number, 0) : 0,
  };
}

function withRecord(lease: Lease, names: readonly string[], more: number): Lease {
  const text = JSON.stringify({ names, more: more > 0 ? more : undefined });
  return withAnnotation(lease, DEPENDENTS_ANNOTATION, names.length || more > 0 ? text : undefined);
}

/** Each as kubectl writes it: `deployment.apps/web`. */
export function dependentNamesOf(lease: Lease): string[] {
  return recordOf(lease).names;
}

export function withDependents(lease: Lease, titles: readonly string[]): Lease {
  const { names, more } = recordOf(lease);
  const all = [...new Set([...names, ...titles])];
  const recorded = all.filter(isTitle).slice(0, MAX_RECORDED);
  return withRecord(lease, recorded, Math.max(more, all.length - recorded.length));
}

export function withoutDependents(lease: Lease, titles: readonly string[]): Lease {
  const { names, more } = recordOf(lease);
  const left = names.filter((name) => !titles.includes(name));
  return withRecord(lease, left, more - (titles.length - (names.length - left.length)));
}

/** Such as `deployment.apps/web, service/web and at least 12 more`. Undefined if none is recorded. */
export function describeDependents(lease: Lease): string | undefined {
  const { names, more } = recordOf(lease);
  if (names.length === 0) return more > 0 ? `at least ${more} object(s)` : undefined;
  return names.join(', ') + (more > 0 ? ` and at least ${more} more` : '');
}
