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

/** Each as `helm.sh/resource-policy: keep`. Flux takes its marks as labels too. */
export function keepMarksOf({ annotations, labels }: Partial<Metadata>): string[] {
  return Object.entries(MARKS).flatMap(([key, pattern]) => {
    if (annotations?.[key] === undefined && labels?.[key] === undefined) return [];
    const entries = [annotations?.[key], labels?.[key]].join().split(',');
    const entry = entries.map((text) => text.trim()).find((text) => pattern.test(text));
    return entry ? `${key}: ${entry}` : [];
  });
}

/** A mark that it did not have when it was armed by force. */
export function standingMarkOf(object: Partial<Metadata>): string | undefined {
  const overruled = object.annotations?.[OVERRULED_ANNOTATION]?.split(',') ?? [];
  return keepMarksOf(object).find((mark) => !overruled.includes(mark));
}

/** The annotation that arming by force adds. */
export function overruling(object: Partial<Metadata>): Labels {
  const marks = keepMarksOf(object);
  return marks.length > 0 ? { [OVERRULED_ANNOTATION]: marks.join() } : {};
}

/** The one annotation that `standingMarkOf` needs, however large the others are. */
export function trimmedMark(object: Partial<Metadata>): Labels {
  const [key, entry] = standingMarkOf(object)?.split(': ') ?? [];
  return key && entry ? { [key]: entry } : {};
}
