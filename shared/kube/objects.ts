// Kubernetes objects as JSON carries them. Fields that we don't know pass through untouched.

import type { V1ManagedFieldsEntry, V1ObjectMeta, V1OwnerReference } from '@kubernetes/client-node';

/** One of the client library's models, with strings in place of its Dates. */
export type Wire<Model> = {
  readonly [Key in keyof Model]: NonNullable<Model[Key]> extends Date ? string : Model[Key];
};

export type Labels = Readonly<Record<string, string>>;
export type OwnerReference = Wire<V1OwnerReference>;

export interface ManagedFields extends Wire<V1ManagedFieldsEntry> {
  readonly fieldsV1?: Partial<Record<'f:spec' | 'f:metadata', Readonly<Record<string, unknown>>>>;
}

export interface Metadata extends Omit<Wire<V1ObjectMeta>, 'ownerReferences' | 'managedFields'> {
  readonly name: string;
  readonly ownerReferences?: readonly OwnerReference[];
  readonly managedFields?: readonly ManagedFields[];
}

export interface KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: Metadata;
}

/** Whether a parsed value is a JSON object. */
export function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function keyOf({ metadata }: KubeObject): string {
  return `${metadata.namespace ?? ''}/${metadata.name}`;
}

export function withMetadata<T extends KubeObject>(object: T, changes: Partial<Metadata>): T {
  return { ...object, metadata: { ...object.metadata, ...changes } };
}

export function withLabels<T extends KubeObject>(object: T, labels: Labels): T {
  return withMetadata(object, { labels: { ...object.metadata.labels, ...labels } });
}

export function withAnnotations<T extends KubeObject>(object: T, annotations: Labels): T {
  if (Object.keys(annotations).length === 0) return object;
  return withMetadata(object, { annotations: { ...object.metadata.annotations, ...annotations } });
}

/** Sets one annotation, or removes it when `value` is undefined. */
export function withAnnotation<T extends KubeObject>(object: T, key: string, value?: string): T {
  const annotations = { ...object.metadata.annotations };
  if (value === undefined) delete annotations[key];
  else annotations[key] = value;
  return withMetadata(object, { annotations });
}

/** Undefined if the annotation is missing, or is not JSON. */
export function jsonAnnotation({ metadata }: KubeObject, key: string): unknown {
  const text = metadata.annotations?.[key];
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function withoutLabel<T extends KubeObject>(object: T, key: string): T {
  const labels = { ...object.metadata.labels };
  delete labels[key];
  return withMetadata(object, { labels });
}
