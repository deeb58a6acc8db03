// The wire form of the objects that the rules read. Times are strings, and fields that are not
// named here pass through untouched.

export type Labels = Readonly<Record<string, string>>;

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
}

export interface ManagedFields {
  readonly manager?: string;
  readonly time?: string;
  readonly fieldsV1?: { readonly 'f:spec'?: Readonly<Record<string, unknown>> };
}

export interface Metadata {
  readonly name: string;
  readonly namespace?: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly creationTimestamp?: string;
  readonly deletionTimestamp?: string;
  readonly labels?: Labels;
  readonly annotations?: Labels;
  readonly ownerReferences?: readonly OwnerReference[];
  readonly managedFields?: readonly ManagedFields[];
}

export interface KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: Metadata;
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

/** Sets one annotation, or removes it when `value` is undefined. */
export function withAnnotation<T extends KubeObject>(object: T, key: string, value?: string): T {
  const annotations = { ...object.metadata.annotations };
  if (value === undefined) delete annotations[key];
  else annotations[key] = value;
  return withMetadata(object, { annotations });
}
