// What the model reads from a request: its path, its selectors and its patch.

const PATH =
  /^\/(?:api|apis\/[^/]+)\/v1(?:\/namespaces\/([^/]+)(?=\/))?\/([^/]+)(?:\/([^/]+))?(\/eviction)?$/;

function group(name: string | undefined, ...kinds: string[]) {
  const verbs = ['create', 'delete', 'get', 'list', 'patch', 'update', 'watch'];
  const resources = kinds.map((kind) => ({
    resource: `${kind.toLowerCase()}s`,
    responseKind: { kind },
    scope: ['Namespace', 'ClusterRole'].includes(kind) ? 'Cluster' : 'Namespaced',
    verbs,
  }));
  return { metadata: { name }, versions: [{ version: 'v1', resources }] };
}

export const DISCOVERY = {
  '/api': { items: [group(undefined, 'Namespace', 'Pod', 'Secret')] },
  '/apis': {
    items: [
      group('coordination.k8s.io', 'Lease'),
      group('rbac.authorization.k8s.io', 'ClusterRole'),
    ],
  },
};

export function parsePath(path: string) {
  const [, namespace = '', plural, name, eviction] = PATH.exec(path) ?? [];
  if (!plural) throw new Error(`the model does not serve ${path}`);
  return { namespace, plural, name, isEviction: Boolean(eviction) };
}

function termsOf(selector: string, valueOf: (object, key: string) => string | undefined) {
  return (selector ? selector.split(',') : []).map((text) => {
    const [, number, bound] = /^([\w./-]+)<(\d+)$/.exec(text) ?? [];
    if (bound) return (object) => Number(valueOf(object, number)) < Number(bound);
    const term = /^(!?)([\w./-]+)(?:(!?=)([\w.-]*))?$/.exec(text);
    if (!term) throw new Error(`the model does not know the selector ${text}`);
    const [, not, key, operator, wanted] = term;
    return operator
      ? (object) => (valueOf(object, key) === wanted) === (operator === '=')
      : (object) => (valueOf(object, key) === undefined) === Boolean(not);
  });
}

function fieldOf(object, path: string) {
  const keys = path === 'source' ? ['source', 'component'] : path.split('.');
  return keys.reduce((part, key) => part?.[key], object);
}

const compiled = new Map<string, (object) => boolean>();

/** Whether an object is in the namespace, if one is given, and matches both selectors. */
export function selectorOf(namespace: string, { labelSelector = '', fieldSelector = '' }) {
  const id = `${namespace} ${labelSelector} ${fieldSelector}`;
  if (compiled.size > 1000) compiled.clear();
  if (!compiled.has(id)) {
    const terms = [
      ({ metadata }) => !namespace || metadata.namespace === namespace,
      ...termsOf(labelSelector, ({ metadata }, key) => metadata.labels?.[key]),
      ...termsOf(fieldSelector, fieldOf),
    ];
    compiled.set(id, (object) => terms.every((term) => term(object)));
  }
  return compiled.get(id)!;
}

/** A merge patch. In a strategic one, owners are merged by their UID. */
export function patched(target, patch, isStrategic: boolean) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const [key, value] of Object.entries<never>(patch)) {
    if (value === null) delete result[key];
    else if (key === 'ownerReferences' && isStrategic) {
      const owners = new Map([...(result[key] ?? []), ...value].map((owner) => [owner.uid, owner]));
      result[key] = [...owners.values()].filter((owner) => owner.$patch !== 'delete');
    } else if (value !== undefined) result[key] = patched(result[key], value, isStrategic);
  }
  return result;
}
