// Anyone may read the leader's report, so it names no namespace. It gives each one's UID, which only
// those who may read that Namespace can tie to its name. A digest of the name could be guessed.

import type { Metadata } from '../kube/objects.js';
import type { ReaperReport } from './report.js';

/** No name has a colon. */
const PREFIX = 'uid:';

type Scoped = { readonly namespace?: string | undefined };
type Names = Pick<ReaperReport, 'namespaces' | 'problems' | 'holds' | 'doubts'>;

export function isAnonymous(namespace: string | undefined): boolean {
  return namespace?.startsWith(PREFIX) ?? false;
}

function renamed<T extends Names>(report: T, rename: (namespace: string) => string): T {
  const inScope = <S extends Scoped>(item: S): S =>
    item.namespace === undefined ? item : { ...item, namespace: rename(item.namespace) };
  const { namespaces, problems, holds, doubts } = report;
  return {
    ...report,
    problems: problems.map(inScope),
    holds: holds.map(inScope),
    ...(namespaces && { namespaces: namespaces.map(rename) }),
    ...(doubts && { doubts: doubts.map(inScope) }),
  };
}

/** The server's own namespace keeps its name, since that is where the report is. */
export function anonymised<T extends Names>(
  report: T,
  serverNamespace: string,
  uidOf: (namespace: string) => string | undefined,
): T {
  return renamed(report, (name) =>
    name === serverNamespace ? name : `${PREFIX}${uidOf(name) ?? ''}`,
  );
}

export function hasAnonymous({ namespaces = [], problems, holds, doubts = [] }: Names): boolean {
  const scopes = [...problems, ...holds, ...doubts].map(({ namespace }) => namespace);
  return [...namespaces, ...scopes].some(isAnonymous);
}

/** Puts back the names of the Namespaces that the reader has seen. The others stay anonymous. */
export function withNames(report: ReaperReport, seen: readonly Metadata[]): ReaperReport {
  const names = new Map(seen.map(({ uid, name }) => [`${PREFIX}${uid}`, name]));
  const problems = report.problems.map((problem) => {
    const name = names.get(problem.namespace ?? '');
    return name ? { ...problem, text: `${problem.text} in namespace ${name}` } : problem;
  });
  return renamed({ ...report, problems }, (namespace) => names.get(namespace) ?? namespace);
}

/** Such as `a, b, 2 that you cannot see`. */
export function listNamespaces(namespaces: readonly string[]): string {
  const named = namespaces.filter((name) => !isAnonymous(name));
  const unseen = namespaces.length - named.length;
  if (unseen === 0) return named.join(', ');
  const others = `${unseen} ${unseen === 1 ? 'namespace' : 'namespaces'} that you or the server cannot see`;
  return [...named, others].join(', ');
}
