// The ways to name a Lease, or another object, on the command line.

import { keyOf } from '../../shared/kube/objects.js';
import type { Lease } from '../../shared/lease/lease.js';
import { keyedName } from '../../shared/lock/key.js';
import { Refusal } from '../../shared/store/errors.js';
import { mayBackItsPod } from '../../shared/subjects/pod/rules/stamp.js';
import { InputError, quote } from '../../shared/text/input-error.js';
import { checkName, checkNamespace, MAX_NAME_LENGTH } from '../../shared/text/names.js';

const LEASE_KIND = /^leases?((\.v1)?\.coordination\.k8s\.io)?$/i;
const POD_KIND = /^(po|pods?)(\.|\.v1\.)?$/i;
const NAMESPACE_KIND = /^(ns|namespaces?)(\.|\.v1\.)?$/i;

export interface Target {
  readonly name: string;
  /** Written as `pod/NAME`: the Lease that backs that pod. */
  readonly forPod: boolean;
}

export interface Reference {
  readonly kind: string;
  readonly name: string;
}

/** With a key, the target is that key's lock. */
export function parseTarget(text = '', key?: string): Target {
  if (key !== undefined) return { name: keyedName(parseLockName(text), key), forPod: false };
  const slash = text.indexOf('/');
  const kind = slash < 0 ? 'lease' : text.slice(0, slash);
  const forPod = POD_KIND.test(kind);
  if (forPod || LEASE_KIND.test(kind)) return { name: checkName(text.slice(slash + 1)), forPod };
  throw new InputError(`invalid name ${quote(text)}: write NAME, lease/NAME or pod/NAME`);
}

/** Whether it is KIND/NAME, of a kind other than Lease and Pod. */
export function namesAnObject(text = ''): boolean {
  const kind = /^([a-z][-a-z0-9.]*)\//i.exec(text)?.[1];
  return kind !== undefined && !LEASE_KIND.test(kind) && !POD_KIND.test(kind);
}

/** The NAME of `namespace/NAME`. Undefined for anything else. */
export function parseNamespace(text = ''): string | undefined {
  const slash = text.indexOf('/');
  return slash > 0 && NAMESPACE_KIND.test(text.slice(0, slash))
    ? checkNamespace(text.slice(slash + 1))
    : undefined;
}

export function parseLockName(text?: string, key?: string): string {
  const { name, forPod } = parseTarget(text, key);
  if (forPod) throw new InputError("a pod's Lease cannot be a lock: give a NAME without pod/");
  return name;
}

/** With a key, the lock whose freeze covers that key. */
export function parseParent(text: string | undefined, key: string | undefined): string | undefined {
  return key === undefined ? undefined : parseLockName(text);
}

export function parseReference(text: string): Reference {
  const [kind = '', name = '', ...rest] = text.split('/');
  const isName = name !== '' && !/^\.\.?$/.test(name) && name.length <= MAX_NAME_LENGTH;
  if (kind !== '' && isName && rest.length === 0) return { kind, name };
  throw new InputError(`${quote(text)} must be written KIND/NAME, such as deployment/web`);
}

/** `pod/NAME` never means somebody's lock that merely shares the pod's name. */
export function checkTarget(target: Target, lease: Lease): Lease {
  if (!target.forPod || mayBackItsPod(lease)) return lease;
  throw new Refusal(
    `lease ${keyOf(lease)} does not back pod ${target.name}: it only shares the name`,
  );
}
