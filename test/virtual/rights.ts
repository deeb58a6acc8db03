// Role-based access control, from the roles and bindings that the model stores. It knows no
// aggregation, and does not stop a user from binding rights that it lacks.

export interface Access {
  verb: string;
  resource: string;
  /** For a Namespace, its own name. */
  namespace?: string;
  name?: string;
}

const VERBS = { POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' };

export function accessOf(method: string, { plural, namespace, name, isEviction }): Access {
  return {
    verb: VERBS[method] ?? (name ? 'get' : 'list'),
    resource: isEviction ? `${plural}/eviction` : plural,
    namespace: plural === 'namespaces' ? name : namespace,
    name,
  };
}

const nameOf = ({ kind, name, namespace }) =>
  kind === 'ServiceAccount' ? `system:serviceaccount:${namespace}:${name}` : name;
const covers = (listed: string[], wanted?: string) =>
  listed.includes('*') || listed.includes(wanted!);

/** `all` gives the stored objects of one plural. */
export function isAllowed(all: (plural: string) => never[], user: string, access: Access) {
  const { verb, resource, namespace, name } = access;
  const grants = ({ metadata, subjects, roleRef }) => {
    if (metadata.namespace && metadata.namespace !== namespace) return false;
    if (!subjects.map(nameOf).some((one) => one === user || one === 'system:authenticated'))
      return false;
    const isNamed = ({ metadata: role }) =>
      role.name === roleRef.name && (!role.namespace || role.namespace === namespace);
    const { rules = [] } = all(`${roleRef.kind.toLowerCase()}s`).find(isNamed) ?? {};
    return rules.some(
      ({ verbs, resources, resourceNames = ['*'] }) =>
        covers(verbs, verb) && covers(resources, resource) && covers(resourceNames, name),
    );
  };
  return all('clusterrolebindings').some(grants) || all('rolebindings').some(grants);
}
