// The marks with which people tell a deployment tool never to delete an object. None of those tools
// is asked when Kubernetes deletes a dependent, so we must not make a marked object one.

import type { Labels, Metadata } from '../../kube/objects.js';
import { OVERRULED_ANNOTATION } from '../../lease/labels.js';

const GO_TRUE = /^(1|t|true)$/i;

/** Each pattern is for one entry of a list with commas between. */
const MARKS: Readonly<Record<string, RegExp>> = {
  'helm.sh/resource-policy': /^keep$/i,
  'argocd.argoproj.io/sync-options': /^(Prune|Delete)=(false|confirm)$/,
  'kustomize.toolkit.fluxcd.io/prune': /^disabled$/i,
  'kustomize.toolkit.fluxcd.io/reconcile': /^disabled$/i,
  'kustomize.toolkit.fluxcd.io/ssa': /^ignore$/i,
  'kapp.k14s.io/delete-strategy': /^orphan$/,
  // These two are of cli-utils, which kpt and Config Sync are built on.
  'cli-utils.sigs.k8s.io/on-remove': /^keep$/,
  'client.lifecycle.config.k8s.io/deletion': /^detach$/,
  'werf.io/resource-policy': /^(keep|skip-delete)$/,
  'werf.io/ownership': /^anyone$/,
  'kluctl.io/skip-delete': GO_TRUE,
  'resources.gardener.cloud/keep-object': GO_TRUE,
};

/** Such as `helm.sh/resource-policy: keep`. Flux takes its mark as a label too. */
export function keepMarkOf({ annotations, labels }: Partial<Metadata>): string | undefined {
  for (const [key, pattern] of Object.entries(MARKS)) {
    const entries = [annotations?.[key], labels?.[key]].join().split(',');
    const entry = entries.map((text) => text.trim()).find((text) => pattern.test(text));
    if (entry) return `${key}: ${entry}`;
  }
  return undefined;
}

/** Its mark, unless it was armed by force while it had that. */
export function standingMarkOf(object: Partial<Metadata>): string | undefined {
  const mark = keepMarkOf(object);
  return mark === object.annotations?.[OVERRULED_ANNOTATION] ? undefined : mark;
}

/** The annotation that arming by force adds. */
export function overruling(object: Partial<Metadata>): Labels {
  const mark = keepMarkOf(object);
  return mark ? { [OVERRULED_ANNOTATION]: mark } : {};
}

/** The one annotation that `standingMarkOf` needs, however large the others are. */
export function trimmedMark(object: Partial<Metadata>): Labels {
  const [key, entry] = standingMarkOf(object)?.split(': ') ?? [];
  return key && entry ? { [key]: entry } : {};
}
